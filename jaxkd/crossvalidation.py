"""Grouped k-fold for any method: a run for each fold, and their predictions pooled."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxkd import hosts
from jaxkd.config import load_config
from jaxkd.data.dataset import Dataset
from jaxkd.data.folds import lacking_note
from jaxkd.data.tables import read_table
from jaxkd.data.tiles import Tile

log = logging.getLogger(__name__)


def cross_validate(
    train: Callable[[ConfigDict, Path], object], config: ConfigDict, dataset: Dataset, workdir: Path
) -> tuple[list[Tile], np.ndarray, list[str]]:
    """Every tile with its probabilities from the fold that lacked it, and notes on classes that a fold lacked."""
    by_path, found, notes = {tile.path: tile for tile in dataset.store.tiles if tile.label}, [], []
    for fold in range(dataset.folds):
        folder = workdir / "folds" / str(fold)
        if hosts.anywhere(not (folder / "results.json").exists()):
            log.info("Fold %d of %d.", fold + 1, dataset.folds)
            train(load_config(config, {"data.fold": fold}), folder)
        hosts.on_first(_drop_models, folder)
        # A fold has the same tiles in the same order, though they may have moved since it ran.
        places = {row["path"]: place for place, (_, row) in enumerate(read_table(folder / "split.csv"))}
        rows = [row for _, row in read_table(folder / "predictions.csv")]
        tiles = [by_path.get(row["path"]) or dataset.store.tiles[places[row["path"]]] for row in rows]
        columns = [f"prob_{name}".lower() for name in dataset.classes]
        found += [(tile, [float(row.get(each, 0)) for each in columns]) for tile, row in zip(tiles, rows, strict=True)]
        if unlearnt := [tile for tile in tiles if f"prob_{tile.label}".lower() not in rows[0]]:
            notes.append(lacking_note(unlearnt))
    return [tile for tile, _ in found], np.array([row for _, row in found], np.float32), notes


def _drop_models(folder: Path) -> None:
    """A fold is wanted for its predictions, and ten folds' weights would be gigabytes."""
    for name in ("model", "phases", "checkpoints"):
        shutil.rmtree(folder / name, ignore_errors=True)
