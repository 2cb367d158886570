"""predictions.csv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile


def write_predictions(target: Path, classes: Sequence[str], tiles: Sequence[Tile], probabilities: np.ndarray) -> None:
    rows = (
        [tile.path, tile.label, classes[row.argmax()], *(f"{each:.6f}" for each in row)]
        for tile, row in zip(tiles, probabilities, strict=True)
    )
    write_table(target, ["path", "label", "predicted", *(f"prob_{name}" for name in classes)], rows)
