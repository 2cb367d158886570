"""From slides or a pool of tiles to a table for the user to fill in, and a sheet of the pictures."""

import dataclasses
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxkd.config.loading import ConfigSource, load_config
from jaxkd.data.folders import file_tile
from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_tiles
from jaxkd.data.splits import sample
from jaxkd.data.store import Store, usual_scale
from jaxkd.data.tiles import Tile
from jaxkd.fewshot.backbones import assemble, block_widths, frozen_model, input_side
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.settings import TextureSettings
from jaxkd.slides import picks
from jaxkd.slides.cutting import USUAL_SIZE, cut_slides, scale_beside, slides_of
from jaxkd.slides.finding import Inputs, SlideFile, named, sort_inputs
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished
from jaxkd.support.files import from_disk
from jaxkd.support.tables import write_table

MOST_SUGGESTIONS = 2000
MOST_CANDIDATES = 5000


def suggest(
    pool: Inputs,
    count: int,
    out: str | Path,
    labelled: Sequence[str | Path] = (),
    random: bool = False,
    config: ConfigSource = "fewshot",
    size: int | None = None,
    target_mpp: float | None = None,
    mpp: float | None = None,
    kind: str | None = None,
) -> list[str]:
    """Writes suggestions.csv and suggestions.png in `out`, and gives the chosen tiles' paths.

    With `random` the tiles are a plain sample, which unlike chosen ones can measure accuracy. Slides are cut as
    `jaxkd.tile` does, at the labelled tiles' scale, and their picks are also written as tiles and as GeoJSON.
    """
    config, out = load_config(config), Path(out).expanduser().absolute()
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise Refusal(f"--count is {count}. Set it from 1 up to {MOST_SUGGESTIONS}.")
    columns, problems = Columns(config.data.path_column, config.data.label_column, None), []
    with guard.locked(out), tempfile.TemporaryDirectory() as scratch:
        if (table := out / "suggestions.csv").exists():
            raise Refusal(f"{table} exists, and may hold your labels. Choose another --out for this round.")
        guard.check(table.with_suffix(".png"))
        shown = [tile for source in labelled for tile in find_tiles(source, columns=columns)]
        files, tiles = sort_inputs(pool, out, kind, size or USUAL_SIZE, mpp, columns, photos_are_tiles=True)
        slides = {
            name: file
            for folder in {Path(tile.path).parent for tile in tiles}
            for name, file in slides_of(folder).items()
        }
        if files:
            try:
                scale = scale_beside(shown, size, target_mpp or config.data.mpp)
                cut_slides(files, Path(scratch), *scale, most=-(-(MOST_CANDIDATES + count) // len(files)))
            except Unfinished as error:
                if not slides_of(Path(scratch)):
                    raise
                problems = error.problems
            slides |= slides_of(Path(scratch))
            tiles += _with_patients(sorted(Path(scratch).glob("*.png")), files)
        chosen = [_kept(tile, Path(scratch), out) for tile in _pick(shown, tiles, count, random, config)]
        picks.show(table.with_suffix(".png"), chosen, slides)
        _write_suggestions(table, chosen)
    if problems:
        raise Unfinished(problems)
    return [tile.path for tile in chosen]


def _with_patients(paths: Sequence[Path], files: Sequence[SlideFile]) -> list[Tile]:
    patients: Mapping[str, str] = {from_disk(name): file.patient for name, file in named(files, {}).items()}
    tiles = (file_tile(path, from_disk(path.name)) for path in paths)
    return [dataclasses.replace(tile, group=patients[tile.group] or tile.group) for tile in tiles]


def _kept(tile: Tile, scratch: Path, out: Path) -> Tile:
    if (path := Path(tile.path)).parent != scratch:
        return tile
    (out / "tiles").mkdir(exist_ok=True)
    with guard.output(kept := out / "tiles" / path.name) as draft:
        shutil.copyfile(path, draft)
    return dataclasses.replace(file_tile(kept, tile.name), group=tile.group)


def _pick(shown: list[Tile], pool: list[Tile], count: int, random: bool, config: ConfigDict) -> list[Tile]:
    tiles, settings = shown + sample(pool, MOST_CANDIDATES + count, config.seed), TextureSettings(**config.texture)
    backbones = ({"backbones": []}, {}) if random else assemble(settings)
    side = input_side(backbones[0], config.model.input_size)
    store = Store(tiles, scale := usual_scale(tiles, side, config.data.mpp), config.data.resident_gb * 1e9)
    firsts = np.sort(np.unique(store.digests, return_index=True)[1])
    known = np.array([row for row, tile in enumerate(shown) if tile.label], int)
    candidates = firsts[firsts >= len(shown)]  # not a tile that was shown before, even if it was left blank
    if len(candidates) < count:
        raise Refusal(f"The pool has only {len(candidates)} tiles that are new and distinct. Lower --count.")
    if random:
        return [tiles[row] for row in np.random.default_rng([config.seed, 5]).choice(candidates, count, replace=False)]
    model, rows = frozen_model(*backbones, scale, side, config.train.dtype), np.append(known, candidates)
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
