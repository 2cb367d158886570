"""From a user's outlines to the tiles of each class."""

import collections
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from jaxkd.data.tiles import folder_name
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.qupath import Outline
from jaxkd.support.errors import Refusal, some, warn_of

log = logging.getLogger(__name__)
LEAST_INSIDE = 0.75  # of a tile's area, in its class's outlines
MOST_OF_OTHERS = 0.1
_NESTED = 0.9  # of an outline's area lies in larger ones, allowing for a hand that strays


def tiles_by_class(grid: Grid, outlines: Sequence[Outline], path: Path, needed: bool = True) -> dict[str, list[Box]]:
    """The tissue mask has no say here, so that glass can be a class."""
    areas = class_areas(outlines)
    if len({folder_name(name).casefold() for name in areas}) < len(areas):
        raise Refusal(f"{path}: the classes {some(areas, 20)} would share a folder. Spell each class one way.")
    places = in_reading_order(grid.whole_cells)
    squares = grid.squares(places)
    shares = np.array([shares_inside(area, squares) for area in areas.values()]).reshape(len(areas), len(places))
    pure = dict(zip(areas, (shares >= LEAST_INSIDE) & (shares.sum(0) - shares <= MOST_OF_OTHERS), strict=True))
    taken = {name: shapely.STRtree(squares[row]) for name, row in pure.items()}
    barren = [each for each in outlines if not len(taken[each.label].query(each.area.buffer(-0.5), "intersects"))]
    causes = [f"{each.title} gives no tile: {_cause(each, grid, squares)}." for each in barren]
    warn_of([f"{path}: {cause}" for cause in causes])
    if needed and not any(row.any() for row in pure.values()):
        raise Refusal(
            f"{path} has no classified area that holds a tile of {grid.slide.path.name}. "
            + (causes[0] if causes else "Give the annotations a class.")
        )
    return {name: [grid.tile_box(*place) for place in places[row]] for name, row in pure.items()}


def class_areas(outlines: Sequence[Outline]) -> dict[str, shapely.Geometry]:
    """An outline inside others wins over them, as in QuPath's hierarchy. Of two alike, the later does."""
    ordered = sorted(outlines, key=lambda each: -each.area.area)
    tree, kept = shapely.STRtree([each.area for each in ordered]), [each.area for each in ordered]
    for place, inner in enumerate(ordered):
        around = [n for n in tree.query(inner.area, "intersects") if n < place and ordered[n].label != inner.label]
        covered = shapely.union_all([inner.area.intersection(ordered[n].area) for n in around])
        for outer in around if covered.area >= _NESTED * inner.area.area else ():
            kept[outer] = kept[outer].difference(inner.area)
    parts = collections.defaultdict(list)
    for outline, area in zip(ordered, kept, strict=True):
        parts[outline.label].append(area)
    return {name: shapely.union_all(own) for name, own in sorted(parts.items())}


def shares_inside(area: shapely.Geometry, squares: np.ndarray) -> np.ndarray:
    shapely.prepare(area)
    shares = shapely.contains(area, squares).astype(float)
    crossed = shapely.intersects(area, squares) & (shares == 0)
    shares[crossed] = shapely.area(shapely.intersection(area, squares[crossed])) / shapely.area(squares[crossed])
    return shares


def _cause(outline: Outline, grid: Grid, squares: np.ndarray) -> str:
    x, y, width, height = grid.slide.bounds
    if outline.area.intersection(shapely.box(x, y, x + width, y + height)).area < outline.area.area / 2:
        return f"it lies off the slide, which is {width}×{height} px, so it may be of another image or scale"
    if shares_inside(outline.area, squares).max(initial=0) < LEAST_INSIDE:
        return f"it is too thin or small for a tile of {grid.window[1]} px. Draw it wider, or lower --size or --stride"
    return "outlines of other classes overlap it"
