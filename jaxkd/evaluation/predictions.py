"""The columns that every table of predictions shares."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxkd.classifier import Classifier, Verdicts
from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile


def _columns(classes: Sequence[str]) -> list[str]:
    return ["predicted", *(f"prob_{name}" for name in classes)]


def _figures(probabilities: Iterable[float]) -> list[str]:
    return [f"{each:.6f}" for each in probabilities]


def write_predictions(target: Path, classes: Sequence[str], tiles: Sequence[Tile], probabilities: np.ndarray) -> None:
    """A run's own table, whose last columns are the probabilities."""
    pairs = zip(tiles, probabilities, strict=True)
    rows = ([tile.path, tile.label, classes[row.argmax()], *_figures(row)] for tile, row in pairs)
    write_table(target, ["path", "label", *_columns(classes)], rows)


def verdict_columns(classes: Sequence[str]) -> list[str]:
    return [*_columns(classes), "confidence", "unfamiliar", "problem"]


def verdict_rows(model: Classifier, verdicts: Verdicts, problems: Sequence[str]) -> Iterator[list[str]]:
    """A tile with a problem has nothing else."""
    each_tile = zip(model.names(verdicts), verdicts.probabilities, verdicts.unfamiliar, problems, strict=True)
    for name, row, unfamiliar, problem in each_tile:
        found = [name, *_figures([*row, row.max()]), str(int(unfamiliar))]
        yield [*([""] * len(found) if problem else found), problem]
