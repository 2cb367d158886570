"""Workdirs of format 1. They were split by earlier rules for tables and leaks, and go on with the split they stored."""

import collections
import dataclasses
from pathlib import Path, PurePosixPath

import numpy as np

from jaxkd.data import gathering
from jaxkd.data.classes import is_unlabelled
from jaxkd.data.dataset import Dataset
from jaxkd.data.dividing import checked
from jaxkd.data.lists import shared_end
from jaxkd.data.sources import find_sources
from jaxkd.data.spec import DataSpec
from jaxkd.experiment.workdir import has_progress
from jaxkd.support.files import canonical, read_json
from jaxkd.support.tables import read_table


def stored_tiles(workdir: Path, spec: DataSpec, longest_side: int) -> Dataset | None:
    """The tiles of split.csv, with its labels and groups. None if the sources now hold others."""
    if not (rows := _rows(workdir, spec)):
        return None
    sources = gathering.own_sources(spec) + find_sources(spec.test_path, spec.columns)
    labelled = [tile for source in sources for tile in source if tile.label]
    by_file = collections.defaultdict(list)
    for tile in (tile for source in sources + find_sources(spec.unlabelled, spec.columns) for tile in source):
        by_file[_file(tile.path)].append(tile)
    tiles = []
    for row in rows:
        alike = [
            tile for tile in by_file[_file(row["path"])] if tile.label == row["label"] or is_unlabelled(row["label"])
        ]
        if not alike:
            return None
        # They may have moved, so it is the one whose path ends most like the stored one.
        nearest = max(alike, key=lambda tile: shared_end(tile.path, row["path"]))
        tiles.append(dataclasses.replace(nearest, label=row["label"], group=row["group"]))
    takes_all = not (spec.train_list or spec.test_list or spec.per_class)
    if takes_all and {tile.path for tile in labelled} - {tile.path for tile in tiles}:
        return None
    given = spec.test_path or spec.train_list or spec.test_list
    sides = ["test" if given and row["split"] == "test" else "train" if row["label"] else "unlabelled" for row in rows]
    return gathering.read(tiles, np.array(sides, "U10"), spec, longest_side, [])


def stored_split(workdir: Path, gathered: Dataset, spec: DataSpec) -> Dataset | None:
    rows, store = _rows(workdir, spec), gathered.store
    if [(row["label"], row["pixels"]) for row in rows] != [
        (t.label, d) for t, d in zip(store.tiles, store.digests, strict=True)
    ]:
        return None
    sides = np.array([row["split"] for row in rows], "U10")
    return checked(dataclasses.replace(gathered, sides=sides, notes=list(gathered.notes)), spec)


def _rows(workdir: Path, spec: DataSpec) -> list[dict[str, str]]:
    """No rows, if the run is a later one, or asks for another split by naming other lists."""
    if not has_progress(workdir) or read_json(workdir / "run.json").get("format") != 1:
        return []
    before = read_json(workdir / "config.json")["data"]
    if any(_file(before[key]) != _file(getattr(spec, key)) for key in ("train_list", "test_list")):
        return []
    return [row for _, row in read_table(workdir / "split.csv")]


def _file(path: str) -> str:
    return PurePosixPath(canonical(path)).name
