"""From a slide to its map: a class for each cell of tissue, and the files that show them."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.model import Classifier
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.colours import Colour, palette
from jaxkd.evaluation.predictions import verdict_rows
from jaxkd.slides import qupath
from jaxkd.slides.finding import THUMBNAILS
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.options import Options
from jaxkd.slides.overlay import GLASS, MISSING, Painted
from jaxkd.slides.reading import Slide
from jaxkd.slides.regions import Regions, counted
from jaxkd.slides.tissue import Mask, find_tissue
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk
from jaxkd.support.tables import write_table
from jaxkd.support.threads import ahead, progress

log = logging.getLogger(__name__)
_MISSING = "missing: the file is damaged here"
_MOST_LISTED = 40  # classes, in a legend


class Map(NamedTuple):
    """The cells of tissue, row by row."""

    grid: Grid
    mask: Mask
    regions: Regions  # none, if all of the slide is measured
    places: np.ndarray  # the row and column of each
    shares: np.ndarray  # of each, what is tissue and in any region
    verdicts: Verdicts

    @property
    def readable(self) -> np.ndarray:
        return ~np.isnan(self.verdicts.probabilities[:, 0])

    @property
    def classes(self) -> np.ndarray:
        return np.where(self.readable, self.verdicts.probabilities.argmax(1), MISSING)


def model_mpp(model: Classifier) -> float:
    if not model.mpp:
        raise Refusal("The model does not know its tiles' µm/px, which slides are scaled to. Give it as --model-mpp.")
    return model.mpp


def grid_for(model: Classifier, slide: Slide, stride: int | None = None) -> Grid:
    return Grid.over(slide, model.tile_size, model_mpp(model), stride)


def cells_source(model: Classifier, grid: Grid, places: Iterable[list[int]]) -> Source[Box]:
    def read(box: Box) -> np.ndarray | None:
        return None if (pixels := grid.tile(box)) is None else model.scale.bring(pixels)

    boxes = (grid.tile_box(*place) for place in places)
    return Source(read, boxes, cached=True, place=lambda box: f"{grid.key}{model.scale}{box}")


def map_slide(model: Classifier, grid: Grid, options: Options, regions: Regions) -> Map:
    mask = find_tissue(grid)
    places = in_reading_order(mask.tissue)
    shares = counted(grid, mask, places, shapely.union_all(list(regions.values())) if regions else None)
    if regions:
        places, shares = places[shares > 0], shares[shares > 0]
    source = cells_source(model, grid, progress(places.tolist(), grid.slide.path.name))
    verdicts, order = model.over(source, options.turns, options.adapt), np.lexsort(places.T[::-1])
    verdicts = verdicts.adapted() if options.adapt else verdicts
    return Map(grid, mask, regions, places[order], shares[order], verdicts.at(order))


def measure(model: Classifier, found: Map, region: shapely.Geometry | None = None) -> dict[str, Any]:
    """The counts, and the areas in mm², of one region or of all that was mapped."""
    grid, classes, unfamiliar = found.grid, found.classes, found.verdicts.unfamiliar
    shares = found.shares if region is None else counted(grid, found.mask, found.places, region)
    mm2_of_a_pixel, inside = grid.slide.mpp**2 / 1e6, (shares > 0) | (region is None)
    sizes = shares * grid.cell_boxes(found.places)[:, 2:].prod(1) * mm2_of_a_pixel
    tissue = found.readable & np.array(model.is_tissue)[np.maximum(classes, 0)]
    extent = shapely.union_all(list(found.regions.values())) if region is None and found.regions else region
    pixels = grid.slide.bounds.width * grid.slide.bounds.height if extent is None else extent.area
    return {
        "tiles": int(inside.sum()),
        "missing_tiles": int(np.sum(inside & ~found.readable)),
        "unfamiliar_tiles": int(np.sum(inside & unfamiliar)),
        "region_mm2": pixels * mm2_of_a_pixel,
        "tissue_mm2": float(sizes[tissue].sum()),
        "unfamiliar_mm2": float(sizes[tissue & unfamiliar].sum()),
        "areas": {name: float(sizes[classes == place].sum()) for place, name in enumerate(model.classes)},
    }


def outputs_of(out: Path, name: str) -> dict[str, Path]:
    """By suffix."""
    outputs = {suffix: out / f"{name}{suffix}" for suffix in (".csv", ".geojson", ".png")}
    return outputs | {".jpg": out / THUMBNAILS / f"{name}.jpg"}


def write_map(model: Classifier, found: Map, out: Path, name: str) -> dict[str, Any]:
    """Writes the slide's outputs, and gives its figures, with those of each of its `regions`."""
    grid, figures, colours = found.grid, measure(model, found), palette(model.classes, model.colours)
    boxes, outputs = list(itertools.starmap(Box, grid.cell_boxes(found.places).tolist())), outputs_of(out, name)
    cells, unfamiliar = np.full(grid.shape, GLASS, np.int16), np.zeros(grid.shape, bool)
    cells[*found.places.T], unfamiliar[*found.places.T] = found.classes, found.verdicts.unfamiliar
    painted = Painted(found.mask.picture, grid, cells, unfamiliar, colours, list(found.regions.values()))
    tissue, whole = figures["tissue_mm2"], "regions" if found.regions else "slide"
    coverage = f"{tissue:.2f} mm², {tissue / (figures['region_mm2'] or 1):.0%} of the {whole}"
    strange = figures["unfamiliar_mm2"] / (tissue or 1)
    legend = [(None, from_disk(name)), (None, f"Tissue: {coverage}"), *_legend(model, colours, figures, strange)]

    def write(suffix: str) -> None:
        with guard.output(outputs[suffix]) as draft:
            writers[suffix](draft)

    writers: dict[str, Callable[[Path], None]] = {
        ".png": functools.partial(painted.save, legend),
        ".jpg": painted.save_thumbnail,
        ".csv": functools.partial(_write_cells, found, boxes, model.classes),
        ".geojson": lambda draft: qupath.write_tiles(draft, grid.slide.bounds, _outlined(found, boxes, colours, model)),
    }
    list(ahead(write, writers))
    log.info("%s: %d tiles. Tissue: %s.", name, len(boxes), coverage)
    if strange > 0.5:
        log.warning(
            "%s: most of it (%.0f%%) is unfamiliar, so do not trust its map. Label some of its tiles.",
            name,
            100 * strange,
        )
    return figures | {"regions": {key: measure(model, found, area) for key, area in found.regions.items()}}


def _legend(
    model: Classifier, colours: list[Colour], figures: dict[str, Any], unfamiliar: float
) -> Iterator[tuple[Colour | None, str]]:
    areas = figures["areas"]
    listed = sorted(areas, key=lambda name: -areas[name])[:_MOST_LISTED]
    for name, colour, is_tissue in zip(model.classes, colours, model.is_tissue, strict=True):
        if name in listed:
            share = f"{areas[name] / (figures['tissue_mm2'] or 1):.0%}" if is_tissue else "not tissue"
            yield colour, f"{name}: {areas[name]:.2f} mm², {share}"
    if figures["unfamiliar_tiles"]:
        yield None, f"Striped: unlike any training tile, {unfamiliar:.0%}"
    if figures["missing_tiles"]:
        yield (0, 0, 0), f"Unreadable: {figures['missing_tiles']} tile(s)"


def _write_cells(found: Map, boxes: list[Box], classes: tuple[str, ...], target: Path) -> None:
    told = verdict_rows(classes, found.verdicts, ["" if whole else _MISSING for whole in found.readable])
    header, shares = [*Box._fields, *next(told), "counted"], found.shares.round(4).tolist()
    write_table(target, header, ([*box, *row, share] for box, row, share in zip(boxes, told, shares, strict=True)))


def _outlined(
    found: Map, boxes: list[Box], colours: list[Colour], model: Classifier
) -> Iterator[tuple[Box, str, Colour, dict[str, float]]]:
    names, rounded = [f"prob_{each}" for each in model.classes], found.verdicts.probabilities.astype(float).round(4)
    cells = zip(boxes, found.classes, rounded.tolist(), found.verdicts.unfamiliar, strict=True)
    for box, place, row, strange in itertools.compress(cells, found.readable):
        flag = {"unfamiliar": int(strange)} if model.known else {}
        yield box, model.classes[place], colours[place], dict(zip(names, row, strict=True)) | flag
