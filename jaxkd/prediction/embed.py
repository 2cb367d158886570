"""A model's features of tiles and slides, as the HDF5 files that tools for multiple-instance learning read."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np

from jaxkd.classifier import embedding
from jaxkd.classifier.model import Classifier
from jaxkd.data.label_tables import Columns
from jaxkd.data.tiles import Tile
from jaxkd.images.decode import Unreadable
from jaxkd.prediction.judging import ModelLike, check_stride, opened, output_folder
from jaxkd.slides.finding import Inputs, SlideFile, fingerprint, named, refuse_another_slide, sort_inputs
from jaxkd.slides.grid import in_reading_order
from jaxkd.slides.mapping import cells_source, grid_for, model_mpp
from jaxkd.slides.tissue import find_tissue
from jaxkd.support import guard
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal, Unfinished, warn_of
from jaxkd.support.files import from_disk, read_json, write_json
from jaxkd.support.threads import progress

log = logging.getLogger(__name__)
_RECORDS = ".embedded.json"


def embed(
    model: ModelLike,
    inputs: Inputs,
    out: str | Path,
    mpp: float | None = None,
    kind: str | None = None,
    stride: int | None = None,
    model_mpp: float | None = None,
    path_column: str = "",
) -> list[Path]:
    """Writes NAME.h5 with `features` and `coords` for each slide, and tiles.h5 with `features` and `paths`.

    Gives those files. If some inputs cannot be read, it does the rest and then raises `Unfinished`.
    """
    check_stride(stride)
    model, out = opened(model, mpp=model_mpp), output_folder(out)
    slides, tiles = sort_inputs(inputs, out, kind, max(model.tile_size), mpp, Columns(path_column, None, None))
    with guard.locked(out):
        written, problems = _embed_slides(model, slides, out, stride) if slides else ([], [])
        if tiles:
            problems += _embed_tiles(model, tiles, out / "tiles.h5")
            written.append(out / "tiles.h5")
    warn_of(problems)
    if problems:
        raise Unfinished(problems)
    return written


def _embed_slides(
    model: Classifier, slides: Sequence[SlideFile], out: Path, stride: int | None
) -> tuple[list[Path], list[str]]:
    records, written, problems = read_json(out / _RECORDS) if (out / _RECORDS).exists() else {}, [], []
    how = key_of(model.engine.key, model_mpp(model), model.tile_size, stride)
    for name, file in named(slides, records).items():
        try:
            record = {"path": str(file.path), "file": fingerprint(file.path), "how": how, "mpp": file.open().mpp}
            refuse_another_slide(out, name, records.get(name, {}), record)
            if (target := out / f"{name}.h5").exists() and records.get(name) == record:
                log.info("%s: already embedded by this model.", name)
            elif missing := _embed_slide(model, file, stride, target):
                problems.append(f"{file.path} is damaged at {missing} tile(s), which are left out.")
                record["how"] = ""  # so that it is tried again
            write_json(out / _RECORDS, records := records | {name: record})
            written.append(target)
        except Refusal as refusal:
            problems.append(str(refusal))
    return written, problems


def _embed_slide(model: Classifier, file: SlideFile, stride: int | None, target: Path) -> int:
    """Gives the number of tiles that could not be read."""
    grid = grid_for(model, slide := file.open(), stride)
    places = in_reading_order(find_tissue(grid).tissue).tolist()
    with _features_file(model, target, cells_source(model, grid, progress(places, target.stem))) as (written, readable):
        corners = np.array([grid.tile_box(*place)[:2] for place in places], np.int64).reshape(-1, 2)
        # CLAM reads the first two. TRIDENT also reads the next six, and takes 1 µm/px as 10×.
        written.create_dataset("coords", data=corners[readable]).attrs.update(
            patch_size=grid.window[1],
            patch_level=0,
            patch_size_level0=grid.window[1],
            level0_width=slide.bounds.x + slide.bounds.width,
            level0_height=slide.bounds.y + slide.bounds.height,
            level0_magnification=10 / slide.mpp,
            target_magnification=10 / slide.mpp,
            overlap=max(0, grid.window[1] - grid.step[1]),
            name=from_disk(target.stem),
            mpp=slide.mpp,
        )
    log.info("%s: %d tiles.", target.stem, readable.sum())
    return int(np.sum(~readable))


def _embed_tiles(model: Classifier, tiles: Sequence[Tile], target: Path) -> list[str]:
    problems = []

    def read(tile: Tile) -> np.ndarray | None:
        try:
            return model.scale.bring(tile.pixels(), tile.mpp)
        except Unreadable as error:
            problems.append(f"{tile.path} cannot be read: {error}.")
            return None

    with _features_file(model, target, embedding.Source(read, progress(tiles, "Embedding"), True)) as (file, readable):
        paths = [from_disk(tile.path) for tile, whole in zip(tiles, readable, strict=True) if whole]
        file.create_dataset("paths", data=paths, dtype=h5py.string_dtype())
    return sorted(problems)


@contextlib.contextmanager
def _features_file(model: Classifier, target: Path, source: embedding.Source) -> Iterator[tuple[h5py.File, np.ndarray]]:
    """The file, with `features` written a chunk at a time, and which items have a row there."""
    guard.check(target)
    width = model.embed(np.zeros((*model.tile_size, 3), np.uint8)).shape[1]
    with guard.output(target) as draft, h5py.File(draft, "w") as file:
        features = file.create_dataset("features", (0, width), np.float32, maxshape=(None, width), chunks=(32, width))
        features.attrs["encoder"], readable = f"jaxkd {model.architecture}", list[bool]()
        for chunk in embedding.embed(model.engine, source):
            readable += chunk.readable.tolist()
            if count := len(chunk.features):
                features.resize(len(features) + count, 0)
                features[-count:] = chunk.features[:, 0]
        yield file, np.array(readable, bool)
