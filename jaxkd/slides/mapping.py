"""From a slide to its map: a class for each cell of tissue, and the files that show them."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.model import Classifier
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.colours import Colour, palette
from jaxkd.evaluation.predictions import verdict_rows
from jaxkd.slides import qupath
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.overlay import GLASS, MISSING, ClassArea, draw_overlay
from jaxkd.slides.tissue import find_tissue
from jaxkd.support import guard
from jaxkd.support.tables import write_table
from jaxkd.support.threads import ahead, progress

log = logging.getLogger(__name__)
OUTPUTS = (".csv", ".geojson", ".png")
_MISSING = "missing: the file is damaged here"


class Options(NamedTuple):
    stride: int | None = None
    turns: bool = False
    adapt: bool = False


class Map(NamedTuple):
    """The cells of tissue, row by row."""

    grid: Grid
    picture: np.ndarray
    places: np.ndarray  # the row and column of each
    verdicts: Verdicts

    @property
    def readable(self) -> np.ndarray:
        return ~np.isnan(self.verdicts.probabilities[:, 0])

    @property
    def classes(self) -> np.ndarray:
        return np.where(self.readable, self.verdicts.probabilities.argmax(1), MISSING)


def map_slide(model: Classifier, grid: Grid, options: Options) -> Map:
    def read(box: Box) -> np.ndarray | None:
        return None if (pixels := grid.tile(box)) is None else model.scale.bring(pixels)

    mask = find_tissue(grid)
    places = in_reading_order(mask.tissue)
    boxes = progress((grid.tile_box(*place) for place in places.tolist()), grid.slide.path.name, len(places))
    source = Source(read, boxes, cached=True, place=lambda box: f"{grid.key}{model.scale}{box}")
    verdicts, order = model.over(source, options.turns, options.adapt), np.lexsort(places.T[::-1])
    return Map(grid, mask.picture, places[order], (verdicts.adapted() if options.adapt else verdicts).at(order))


def write_map(model: Classifier, found: Map, out: Path, name: str) -> dict[str, Any]:
    """Writes the slide's `OUTPUTS`, and gives its counts, and its areas in mm²."""
    grid, unfamiliar, classes = found.grid, found.verdicts.unfamiliar, found.classes
    boxes = [grid.cells(*place) for place in found.places.tolist()]
    sizes, mm2_of_a_pixel = np.array([box.width * box.height for box in boxes]), grid.slide.mpp**2 / 1e6
    by_class = (float(sizes[classes == place].sum() * mm2_of_a_pixel) for place in range(len(model.classes)))
    areas = list(map(ClassArea, model.classes, palette(model.classes, model.colours), by_class, model.is_tissue))

    def write(suffix: str) -> None:
        with guard.output(out / f"{name}{suffix}") as draft:
            writers[suffix](draft)

    writers: dict[str, Callable[[Path], None]] = {
        ".png": functools.partial(_write_picture, found, areas, name),
        ".csv": functools.partial(_write_cells, found, boxes, model.classes),
        ".geojson": lambda draft: qupath.write_tiles(draft, grid.slide.bounds, _outlined(found, boxes, areas, model)),
    }
    list(ahead(write, writers))
    tissue = sum(each.mm2 for each in areas if each.is_tissue)
    coverage = tissue / mm2_of_a_pixel / math.prod(grid.slide.bounds[2:])
    log.info("%s: %d tiles; tissue covers %.0f%% of the slide.", name, len(boxes), 100 * coverage)
    if 2 * unfamiliar.sum() > len(boxes):
        log.warning(
            "%s: most of it (%.0f%%) is unfamiliar, so do not trust its map. Label some of its tiles.",
            name,
            100 * unfamiliar.mean(),
        )
    return {
        "tiles": len(boxes),
        "missing_tiles": int(np.sum(~found.readable)),
        "unfamiliar_tiles": int(unfamiliar.sum()),
        "coverage": coverage,
        "tissue_mm2": tissue,
        "areas": {each.name: each.mm2 for each in areas},
    }


def _write_picture(found: Map, areas: list[ClassArea], name: str, target: Path) -> None:
    cells, unfamiliar = np.full(found.grid.shape, GLASS, np.int16), np.zeros(found.grid.shape, bool)
    cells[*found.places.T], unfamiliar[*found.places.T] = found.classes, found.verdicts.unfamiliar
    draw_overlay(target, name, Image.fromarray(found.picture), found.grid, cells, unfamiliar, areas)


def _write_cells(found: Map, boxes: list[Box], classes: tuple[str, ...], target: Path) -> None:
    told = verdict_rows(classes, found.verdicts, ["" if whole else _MISSING for whole in found.readable])
    write_table(target, [*Box._fields, *next(told)], ([*box, *row] for box, row in zip(boxes, told, strict=True)))


def _outlined(
    found: Map, boxes: list[Box], areas: list[ClassArea], model: Classifier
) -> Iterator[tuple[Box, str, Colour, dict[str, float]]]:
    names, rounded = [f"prob_{each}" for each in model.classes], found.verdicts.probabilities.astype(float).round(4)
    cells = zip(boxes, found.classes, rounded.tolist(), found.verdicts.unfamiliar, strict=True)
    for box, place, row, strange in itertools.compress(cells, found.readable):
        flag = {"unfamiliar": int(strange)} if model.known else {}
        yield box, areas[place].name, areas[place].colour, dict(zip(names, row, strict=True)) | flag
