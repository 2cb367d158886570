"""From a slide to its map: a class for each cell of tissue, and the files that show them."""

import itertools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxkd.classifier import Classifier
from jaxkd.data.tables import write_table
from jaxkd.evaluation.predictions import verdict_columns, verdict_rows
from jaxkd.slides import qupath
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.overlay import GLASS, MISSING, Colour, draw_overlay, palette
from jaxkd.slides.reading import Box
from jaxkd.slides.tissue import find_tissue

log = logging.getLogger(__name__)
OUTPUTS = (".csv", ".geojson", ".png")
_MISSING = "missing: the file is damaged here"


def map_slide(model: Classifier, grid: Grid, out: Path, name: str, turns: bool, adapt: bool) -> dict[str, Any]:
    """Writes the slide's `OUTPUTS`, and gives its areas in mm²."""
    mask, picture = find_tissue(grid)
    places, mpp = in_reading_order(mask), grid.slide.mpp
    boxes = tqdm((grid.tile_box(*place) for place in places), name, len(places), leave=False, disable=None)
    verdicts = model.over(grid.tile, boxes, turns, adapt)
    order, bare = np.lexsort(places.T[::-1]), model.bare(verdicts)
    mask[*places[bare].T] = False
    order = order[~bare[order]]
    places, verdicts = places[order], (verdicts.adapted() if adapt else verdicts).at(order)
    sizes = np.array([math.prod(grid.cells(*place)[2:]) for place in places])
    coverage = float(sizes.sum() / math.prod(grid.slide.bounds[2:]))
    log.info("%s: %d tiles, covering %.0f%% of the slide.", name, len(places), 100 * coverage)
    probabilities, unfamiliar = verdicts.probabilities, np.zeros_like(mask)
    unfamiliar[mask] = verdicts.unfamiliar
    readable = ~np.isnan(probabilities[:, 0])
    cells = np.full(mask.shape, GLASS, np.int16)
    cells[mask] = np.where(readable, probabilities.argmax(1), MISSING)

    def scored() -> Iterator[tuple[Box, np.ndarray]]:
        return ((grid.cells(*place), row) for place, row in zip(places, probabilities, strict=True))

    def outlined() -> Iterator[tuple[Box, str, Colour, dict[str, float]]]:
        colours = palette(len(model.classes))
        for (box, row), strange in itertools.compress(zip(scored(), verdicts.unfamiliar, strict=True), readable):
            measured = {f"prob_{each}": round(p, 4) for each, p in zip(model.classes, row.tolist(), strict=True)}
            flag = {"unfamiliar": int(strange)} if model.known else {}
            yield box, model.classes[row.argmax()], colours[row.argmax()], measured | flag

    areas = {each: float(sizes[cells[mask] == place].sum() * mpp**2 / 1e6) for place, each in enumerate(model.classes)}
    told = verdict_rows(model, verdicts, ["" if whole else _MISSING for whole in readable])
    rows = ([*box, *row] for (box, _), row in zip(scored(), told, strict=True))
    write_table(out / f"{name}.csv", [*Box._fields, *verdict_columns(model.classes)], rows)
    qupath.write_tiles(out / f"{name}.geojson", grid.slide.bounds, outlined())
    draw_overlay(out / f"{name}.png", name, picture, grid, cells, unfamiliar, areas, model.glass)
    return {
        "mpp": mpp,
        "tiles": len(places),
        "missing_tiles": int(np.sum(~readable)),
        "unfamiliar_tiles": int(unfamiliar.sum()),
        "coverage": coverage,
        "tissue_mm2": sum(area for place, area in enumerate(areas.values()) if place != model.glass),
        "areas": areas,
    }
