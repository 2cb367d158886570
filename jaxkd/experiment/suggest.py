"""From a pool of tiles to a table for the user to fill in, and a sheet of the pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from PIL import Image, ImageDraw, ImageFont, ImageOps

from jaxkd.classifier.model import Classifier
from jaxkd.classifier.precision import with_frozen_graphs
from jaxkd.config.loading import ConfigSource, load_config
from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_tiles
from jaxkd.data.splits import sample
from jaxkd.data.store import Store, usual_scale
from jaxkd.data.tiles import Tile
from jaxkd.fewshot.backbones import assemble, block_widths, input_side
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.settings import TextureSettings
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.images.resize import scaled
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.tables import write_table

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
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise Refusal(f"--count is {count}. Set it from 1 up to {MOST_SUGGESTIONS}.")
    with guard.locked(table.parent):
        if table.exists():
            raise Refusal(f"{table} exists, and may hold your labels. Choose another --out for this round.")
        guard.check(table.with_suffix(".png"))
        shown = [tile for source in labelled for tile in find_tiles(source, columns=_columns(config))]
        picks = _pick(shown, pool, count, random, config)
        _draw_sheet(table.with_suffix(".png"), picks)
        _write_suggestions(table, picks)
    return [tile.path for tile in picks]


def _columns(config: ConfigDict) -> Columns:
    return Columns(config.data.path_column, config.data.label_column, None)


def _pick(shown: list[Tile], pool: str | Path, count: int, random: bool, config: ConfigDict) -> list[Tile]:
    tiles, settings = (
        shown + sample(find_tiles(pool, columns=_columns(config)), MOST_CANDIDATES + count, config.seed),
        TextureSettings(**config.texture),
    )
    options, variables = ({"backbones": []}, {}) if random else assemble(settings)
    side = input_side(options, config.model.input_size)
    store = Store(tiles, scale := usual_scale(tiles, side, config.data.mpp), config.data.resident_gb * 1e9)
    firsts = np.sort(np.unique(store.digests, return_index=True)[1])
    known = np.array([row for row, tile in enumerate(shown) if tile.label], int)
    candidates = firsts[firsts >= len(shown)]  # not a tile that was shown before, even if it was left blank
    if len(candidates) < count:
        raise Refusal(f"{pool} has only {len(candidates)} tiles that are new and distinct. Lower --count.")
    if random:
        return [tiles[row] for row in np.random.default_rng([config.seed, 5]).choice(candidates, count, replace=False)]
    steps = Preprocessing(scale.working_size, scaled(scale.tile_size, side))
    model = Classifier("texture", options, (), scale.tile_size, scale.mpp, steps, variables, dtype=config.train.dtype)
    model, rows = with_frozen_graphs(model), np.append(known, candidates)
    labels = np.full(len(rows), -1)
    labels[: len(known)] = np.unique([shown[row].label for row in known], return_inverse=True)[1]
    features = model.features(model.stored(store, rows))
    chosen = choose_tiles(features, block_widths(model), labels, count, settings.landmarks, config.seed)
    return [tiles[row] for row in rows[chosen]]


def _write_suggestions(table: Path, tiles: list[Tile]) -> None:
    """With what the pool knows of each tile, so that training can use it."""
    rows = [
        {"group": tile.group, "slide": "".join(tile.slide_names[:1]), "mpp": tile.mpp or ""}
        | dict(zip("xy", tile.place or ("", ""), strict=True))
        for tile in tiles
    ]
    known = [name for name in ("group", "x", "y", "slide", "mpp") if any(row[name] != "" for row in rows)]
    body = ([tile.path, "", *map(row.get, known)] for tile, row in zip(tiles, rows, strict=True))
    write_table(table, ["path", "label", *known], body)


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
    with guard.output(target) as draft:
        sheet.save(draft, "png")
