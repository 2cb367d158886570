"""Tables of predictions: the columns that all of them share, and writing and reading those of tiles."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.support import guard
from jaxkd.support.tables import read_table, write_table


def verdict_rows(classes: Sequence[str], verdicts: Verdicts, problems: Sequence[str] | None) -> Iterator[list[str]]:
    """The header, then a row for each tile. Without `problems` they end at the probabilities, as a run's own do."""
    header = ["predicted", *(f"prob_{name}" for name in classes), "confidence", "unfamiliar", "problem"]
    width = len(header) - 3 * (problems is None)
    yield header[:width]
    names, told = verdicts.names(classes), problems or [""] * len(verdicts.blank)
    for name, row, unfamiliar, problem in zip(
        names, verdicts.probabilities.tolist(), verdicts.unfamiliar, told, strict=True
    ):
        found = [name, *(f"{each:.6f}" for each in (*row, max(row))), str(int(unfamiliar))]
        yield [*([""] * len(found) if problem else found), problem][:width]


def write_predictions(
    target: Path,
    classes: Sequence[str],
    tiles: Sequence[Tile],
    verdicts: Verdicts,
    problems: Sequence[str] | None = None,
) -> None:
    rows, grouped = verdict_rows(classes, verdicts, problems), any(tile.group for tile in tiles)
    header = ["path", "label", *next(rows), *["group"] * grouped]
    body = ([tile.path, tile.label, *row, *[tile.group] * grouped] for tile, row in zip(tiles, rows, strict=True))
    with guard.output(target) as draft:
        write_table(draft, header, body)


def read_predictions(table: Path, classes: Sequence[str]) -> tuple[list[str], Verdicts, set[str]]:
    """The tiles' paths, their verdicts with a column for each of `classes`, and the classes that the table has."""
    rows = [row for _, row in read_table(table)]
    probabilities = np.array([[float(row.get(f"prob_{name}", 0)) for name in classes] for row in rows], np.float32)
    bare = np.array([row["predicted"] not in classes for row in rows])
    known = {name for name in classes if f"prob_{name}" in rows[0]}
    return [row["path"] for row in rows], Verdicts.of(probabilities, bare), known
