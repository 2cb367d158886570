"""The parts of a slide that are measured, and how much of each cell's tissue lies in them."""

import collections
from pathlib import Path

import numpy as np
import shapely

from jaxkd.data.classes import is_ignored
from jaxkd.slides import qupath
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid
from jaxkd.slides.outlines import shares_inside
from jaxkd.slides.tissue import Mask
from jaxkd.support.errors import Refusal
from jaxkd.support.threads import in_batches

Regions = dict[str, shapely.Geometry]  # by name, in level-0 pixels
UNNAMED = "unnamed"


def read_regions(path: Path, bounds: Box) -> Regions:
    """Outlines of one name, or else of one class, are one region. Those of a class like `Ignore*` are cut out."""
    whole = shapely.box(bounds.x, bounds.y, bounds.x + bounds.width, bounds.y + bounds.height)
    drawn, ignored, spellings = collections.defaultdict(list), [], dict[str, str]()
    for outline in qupath.read_objects(path, bounds).outlines:
        if is_ignored(outline.label):
            ignored.append(outline.area)
        elif outline.area.intersection(whole).area < outline.area.area / 2:
            raise Refusal(f"{path}: {outline.title} lies off the slide, so it may be of another image or scale.")
        else:
            name = outline.name or outline.label or UNNAMED
            drawn[spellings.setdefault(name.casefold(), name)].append(outline.area)
    if not drawn and not ignored:
        raise Refusal(f"{path} has no outline to measure in. Export the annotations, and not the detections.")
    left = whole.difference(shapely.union_all(ignored))
    return {name: shapely.union_all(own) & left for name, own in sorted((drawn or {UNNAMED: [whole]}).items())}


def counted(grid: Grid, mask: Mask, places: np.ndarray, region: shapely.Geometry | None = None) -> np.ndarray:
    """For each of these cells, the share that is tissue and lies in the region."""
    parts = mask.parts[*places.T]
    shares = parts.mean((1, 2))
    if region is None:
        return shares
    x, y, width, height = grid.cell_boxes(places).T
    inside = shares_inside(region, shapely.box(x, y, x + width, y + height))
    found = shares * inside
    # An outline often follows the tissue's own edge, and then the product of the two shares is too small.
    count = parts.shape[1]
    for cells in in_batches(np.flatnonzero((shares < 1) & (inside > 0) & (inside < 1)), 1024):
        own, down, across = np.nonzero(parts[cells])
        wide, tall = width[cells][own] / count, height[cells][own] / count
        left, top = x[cells][own] + across * wide, y[cells][own] + down * tall
        by_part = shares_inside(region, shapely.box(left, top, left + wide, top + tall))
        found[cells] = np.bincount(own, by_part, len(cells)) / count**2
    return found
