"""The columns that every table of predictions shares."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxkd.classifier import Verdicts
from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile


def _columns(classes: Sequence[str]) -> list[str]:
    return ["predicted", *(f"prob_{name}" for name in classes)]


def _cells(classes: Sequence[str], probabilities: np.ndarray) -> list[str]:
    return [classes[int(probabilities.argmax())], *(f"{each:.6f}" for each in probabilities)]


def write_predictions(target: Path, classes: Sequence[str], tiles: Sequence[Tile], probabilities: np.ndarray) -> None:
    """A run's own table, whose last columns are the probabilities."""
    rows = ([tile.path, tile.label, *_cells(classes, row)] for tile, row in zip(tiles, probabilities, strict=True))
    write_table(target, ["path", "label", *_columns(classes)], rows)


def verdict_columns(classes: Sequence[str]) -> list[str]:
    return [*_columns(classes), "confidence", "unfamiliar", "problem"]


def verdict_rows(classes: Sequence[str], verdicts: Verdicts, problems: Sequence[str]) -> Iterator[list[str]]:
    """A tile with a problem has nothing else."""
    for row, unfamiliar, problem in zip(verdicts.probabilities, verdicts.unfamiliar, problems, strict=True):
        found = [] if problem else [*_cells(classes, row), f"{row.max():.6f}", str(int(unfamiliar))]
        yield [*(found or [""] * (len(classes) + 3)), problem]
