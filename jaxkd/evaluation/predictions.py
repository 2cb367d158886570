"""predictions.csv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile


def verdict_columns(classes: Sequence[str]) -> list[str]:
    return ["predicted", *(f"prob_{name}" for name in classes), "confidence"]


def verdict(classes: Sequence[str], probabilities: np.ndarray) -> list[str]:
    """The cells under `verdict_columns`: blank for a tile that could not be read, whose probabilities are NaN."""
    if np.isnan(probabilities[0]):
        return [""] * (len(classes) + 2)
    return [classes[probabilities.argmax()], *(f"{each:.6f}" for each in (*probabilities, probabilities.max()))]


def write_predictions(target: Path, classes: Sequence[str], tiles: Sequence[Tile], probabilities: np.ndarray) -> None:
    """A run's own table, whose last columns are the probabilities."""
    rows = (
        [tile.path, tile.label, *verdict(classes, row)[:-1]] for tile, row in zip(tiles, probabilities, strict=True)
    )
    write_table(target, ["path", "label", *verdict_columns(classes)[:-1]], rows)
