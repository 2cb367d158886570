"""`data.folds`, for any method: the predictions of a run for each fold, pooled."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.dataset import Dataset
from jaxkd.data.folds import lacking_note
from jaxkd.data.tiles import Tile
from jaxkd.evaluation.predictions import read_predictions
from jaxkd.support.tables import read_table


class Pooled(NamedTuple):
    """Every tile, as the fold that lacked it judged it."""

    tiles: list[Tile]
    verdicts: Verdicts
    kind: str  # how the folds were made
    notes: list[str]  # on classes that a fold lacked


def pooled(folders: Sequence[Path], kind: str, dataset: Dataset) -> Pooled:
    tiles, verdicts, notes = [], [], []
    for folder in folders:
        # A fold has the same tiles in the same order, though they may have moved since it ran.
        places = {row["path"]: place for place, (_, row) in enumerate(read_table(folder / "split.csv"))}
        paths, own, learnt = read_predictions(folder / "predictions.csv", dataset.classes)
        held = [dataset.store.tiles[places[path]] for path in paths]
        tiles += held
        verdicts.append(own)
        if unlearnt := [tile for tile in held if tile.label not in learnt]:
            notes.append(lacking_note(unlearnt, kind))
    return Pooled(tiles, Verdicts.joined(verdicts), kind, notes)


def drop_models(folder: Path) -> None:
    """A fold is wanted for its predictions, and ten folds' weights would be gigabytes."""
    for name in ("model", "phases", "checkpoints"):
        shutil.rmtree(folder / name, ignore_errors=True)
