"""Finds a run's tiles in its sources, with the sides that the user gave them, and reads them at one scale."""

import collections
import dataclasses

import numpy as np

from jaxkd.data import splits
from jaxkd.data.classes import check_count, check_spelling, likely_slips
from jaxkd.data.dataset import Dataset
from jaxkd.data.groups import refuse_classes_as_groups, with_groups, with_patients
from jaxkd.data.leaks import akin
from jaxkd.data.lists import listed
from jaxkd.data.sources import find_sources, public_tiles
from jaxkd.data.spec import DataSpec
from jaxkd.data.store import Store, usual_scale
from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal, some


def gather(spec: DataSpec, longest_side: int, pool_size: int = 0) -> Dataset:
    """Every labelled tile that nothing holds out is `train` so far: see `divide`.

    Tiles with a side above `longest_side` are reduced to it, once. The run can use `pool_size` unlabelled tiles.
    """
    sources, notes = own_sources(spec), list[str]()
    name = spec.path.replace("\n", " and ") or spec.public
    blank = [[tile for tile in source if not tile.label and tile.side != "test"] for source in sources]
    if any(blank) and not pool_size:
        notes.append(f"{sum(map(len, blank))} tile(s) of {name} have no label, and are left out.")
    tiles = labelled_tiles(sources, name, spec.group_by)
    tests = []
    if spec.test_path:
        tests = labelled_tiles(find_sources(spec.test_path, spec.columns), spec.test_path, spec.group_by)
        tests = [tile for tile in tests if tile.side == "test"] or tests
    pool = _pool(blank, spec, pool_size) if pool_size else []
    refuse_classes_as_groups(tiles + tests, spec.group_by)
    notes += likely_slips(tile.label for tile in tiles)

    # A table's blank rows may be all that says whose a slide is.
    every = with_patients([*tiles, *tests, *pool, *(tile for source in sources for tile in source if not tile.label)])
    sides = np.concatenate([_given_sides(every[: len(tiles)], spec, notes), ["test"] * len(tests)])
    sides = np.concatenate([sides, ["unlabelled"] * len(pool)]).astype("U10")
    check_count({tile.label for tile, side in zip(every, sides, strict=False) if side == "train"}, name)
    needed = np.flatnonzero(sides != "unused")
    return read([every[row] for row in needed], sides[needed], spec, longest_side, notes)


def read(tiles: list[Tile], sides: np.ndarray, spec: DataSpec, longest_side: int, notes: list[str]) -> Dataset:
    learnable = [tile for tile, side in zip(tiles, sides, strict=True) if side == "train"]
    store = Store(tiles, usual_scale(learnable, longest_side, spec.mpp), spec.resident_gb * 1e9)
    return Dataset(store, sides, spec.group_by, notes)


def own_sources(spec: DataSpec) -> list[list[Tile]]:
    if not spec.path and not spec.public:
        raise Refusal("This config has no data of its own. Set data.path to your labelled tiles.")
    return find_sources(spec.path, spec.columns) if spec.path else [public_tiles(spec.public)]


def labelled_tiles(sources: list[list[Tile]], name: str, group_by: str) -> list[Tile]:
    labelled = [[tile for tile in source if tile.label] for source in sources]
    if not any(labelled):
        raise Refusal(f"{name} gives no labels. Put the tiles in a folder for each class, or fill a label column.")
    for source in () if group_by else labelled:
        tabled = any(tile.has_tables_group or tile.slide_names for tile in source)
        if tabled and (blank := [tile.name for tile in source if not tile.group]):
            raise Refusal(f"{name} gives no group for {some(blank, 3)}. Give every tile one, or set data.group_by.")
    tiles = with_groups(labelled, group_by)
    check_spelling((tile.label for tile in tiles), name)
    return tiles


def _pool(blank: list[list[Tile]], spec: DataSpec, most: int) -> list[Tile]:
    """The `blank` rows of tables, and `data.unlabelled`; of a larger pool, only as many as the run can use."""
    tiles = with_groups(blank + find_sources(spec.unlabelled, spec.columns), spec.group_by)
    return [dataclasses.replace(tile, label="") for tile in splits.sample(tiles, most, spec.seed)]


def _given_sides(tiles: list[Tile], spec: DataSpec, notes: list[str]) -> np.ndarray:
    """As a table's column and the lists have them."""
    sides = np.array([tile.side or "train" for tile in tiles], "U10")
    if (counts := collections.Counter(sides.tolist())).keys() != {"train"}:
        if spec.folds:
            raise Refusal("data.folds tests on every tile in turn, but the table has a split. Drop one of the two.")
        notes.append(f"The table's split is followed: {', '.join(f'{n} {side}' for side, n in counts.items())}.")
    train, test = listed(tiles, spec.train_list), listed(tiles, spec.test_list)
    if len(both := np.intersect1d(train, test)):
        names = some(tiles[row].name for row in both)
        raise Refusal(f"data.train_list and data.test_list both name {names}. Remove each from one list.")
    if spec.train_list:
        rest_is_test = spec.test_share and not spec.test_list and not spec.test_path and "test" not in counts
        sides[sides == "train"] = "test" if rest_is_test else "unused"
        sides[train] = "train"
    sides[test] = "test"
    if bool(spec.train_list) != bool(spec.test_list):  # the other side is ours to fill, and must not leak
        given = np.isin(np.arange(len(tiles)), np.union1d(train, test))
        if (kin := akin(tiles, np.arange(len(tiles)), given, np.zeros_like(given)) & ~given).any():
            sides[kin] = "unused"
            notes.append(f"{kin.sum()} tile(s) share a group with the listed ones, and are left out.")
    if spec.per_class and not spec.train_list:
        rows, labels = np.flatnonzero(sides == "train"), np.array([tile.label for tile in tiles])
        kept = splits.subsample(rows, labels, np.random.default_rng([spec.split_seed, 0]), most=spec.per_class)
        sides[np.setdiff1d(rows, kept)] = "unused"
        if len(kept) < len(rows):
            notes.append(f"data.per_class={spec.per_class} leaves out {len(rows) - len(kept)} tile(s).")
    return sides
