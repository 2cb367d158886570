"""From a pool of tiles to a table for the user to fill in, and a sheet of the pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from jaxkd import runtime
from jaxkd.classifier import Classifier, Preprocessing
from jaxkd.config import ConfigSource, load_config
from jaxkd.data.resize import scaled
from jaxkd.data.sources import find_tiles
from jaxkd.data.splits import sample
from jaxkd.data.store import Store, usual_size
from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal
from jaxkd.fewshot import features as described
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.files import atomically

MOST_SUGGESTIONS = 2000
MOST_CANDIDATES = 5000
_CELL, _COLUMNS, _CAPTION = 200, 8, 26


def suggest(
    pool: str | Path,
    count: int,
    out: str | Path,
    labelled: Sequence[str | Path] = (),
    random: bool = False,
    config: ConfigSource = "fewshot",
) -> list[str]:
    """Writes suggestions.csv and suggestions.png in `out`, and gives the chosen tiles' paths.

    With `random` the tiles are a plain sample, which unlike chosen ones can measure accuracy.
    """
    config, table = load_config(config), Path(out).expanduser() / "suggestions.csv"
    if table.exists():
        raise Refusal(f"{table} exists, and may hold your labels. Choose another --out for this round.")
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise Refusal(f"--count is {count}. Set it from 1 up to {MOST_SUGGESTIONS}.")
    runtime.tune_process()
    shown = [tile for source in labelled for tile in find_tiles(source)]
    tiles = shown + sample(find_tiles(pool), MOST_CANDIDATES + count, config.seed)
    tile_size, side = usual_size(tiles), config.model.input_size
    store = Store(tiles, scaled(tile_size, min(side, max(tile_size))), config.data.resident_gb * 1e9)
    firsts = np.sort(np.unique(store.digests, return_index=True)[1])
    known = np.array([row for row, tile in enumerate(shown) if tile.label], int)
    candidates = firsts[firsts >= len(shown)]  # not a tile that was shown before, even if it was left blank
    if len(candidates) < count:
        raise Refusal(f"{pool} has only {len(candidates)} tiles that are new and distinct. Lower --count.")

    if random:
        chosen = np.random.default_rng([config.seed, 5]).choice(candidates, count, replace=False)
    else:
        options, variables = described.assemble(config.texture.backbones)
        preprocessing = Preprocessing(store.size, scaled(tile_size, side))
        model = Classifier("texture", options, (), tile_size, None, preprocessing, variables)
        rows = np.append(known, candidates)
        labels = np.full(len(rows), -1)
        labels[: len(known)] = np.unique([shown[row].label for row in known], return_inverse=True)[1]
        features, widths = described.cached_features(model, store, rows), described.block_widths(model)
        chosen = rows[choose_tiles(features, widths, labels, count, config.texture.landmarks, config.seed)]
    picks = [tiles[row] for row in chosen]
    _draw_sheet(table.with_suffix(".png"), picks)
    _write_suggestions(table, picks)
    return [tile.path for tile in picks]


def _write_suggestions(table: Path, tiles: list[Tile]) -> None:
    """With the pool's own group and place columns, if it has them, so that training can use them."""
    grouped, placed = all(tile.group for tile in tiles), all(tile.place for tile in tiles)
    rows = ([tile.path, "", *[tile.group] * grouped, *(tile.place if placed and tile.place else ())] for tile in tiles)
    write_table(table, ["path", "label", *["group"] * grouped, *["x", "y"] * placed], rows)


def _draw_sheet(target: Path, tiles: list[Tile]) -> None:
    """Each picture has the number of its row in a spreadsheet, where the header is row 1."""
    across, down = _CELL + 8, _CELL + _CAPTION + 8
    sheet = Image.new("RGB", (across * min(_COLUMNS, len(tiles)) + 8, down * -(-len(tiles) // _COLUMNS) + 8), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for number, tile in enumerate(tiles):
        left, top = 8 + number % _COLUMNS * across, 8 + number // _COLUMNS * down
        picture = ImageOps.contain(Image.fromarray(tile.pixels()), (_CELL, _CELL))
        draw.text((left, top + 2), f"row {number + 2}", "black", font)
        sheet.paste(ImageOps.expand(picture, 1, "grey"), (left - 1, top + _CAPTION - 1))
    with atomically(target) as draft:
        sheet.save(draft, "png")
