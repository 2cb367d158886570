"""Gives each tile its side of the split, as a config's `data` section asks."""

import numpy as np
from ml_collections import ConfigDict

from jaxkd.data import splits
from jaxkd.data.folds import draw_folds
from jaxkd.data.store import Store
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal, some

EACH_GROUP = -1  # as `data.folds`


def given_sides(tiles: list[Tile], data: ConfigDict, seed: int, notes: list[str]) -> tuple[list[Tile], np.ndarray]:
    """The tiles that the run needs, each with the side that a list gives it; the others are `train` so far."""
    sides = np.full(len(tiles), "train", "U10")
    train, test = splits.listed(tiles, data.train_list), splits.listed(tiles, data.test_list)
    if len(both := np.intersect1d(train, test)):
        names = some(tiles[row].name for row in both)
        raise Refusal(f"data.train_list and data.test_list both name {names}. Remove each from one list.")
    if data.train_list:
        rest_is_test = data.test_share and not data.test_list and not data.test_path
        sides[:] = "test" if rest_is_test else "unused"
        sides[train] = "train"
    sides[test] = "test"
    if bool(data.train_list) != bool(data.test_list):  # the other side is ours to fill, and must not leak
        given = np.union1d(train, test)
        groups = np.array([tile.group for tile in tiles])
        if len(kin := np.setdiff1d(np.flatnonzero(np.isin(groups, groups[given]) & (groups != "")), given)):
            sides[kin] = "unused"
            notes.append(f"{len(kin)} tile(s) share a group with the listed ones, and are left out.")
    if data.per_class and not data.train_list:
        rows, labels = np.flatnonzero(sides == "train"), np.array([tile.label for tile in tiles])
        kept = splits.subsample(rows, labels, np.random.default_rng([seed, 0]), most=data.per_class)
        sides[np.setdiff1d(rows, kept)] = "unused"
        if len(kept) < len(rows):
            notes.append(f"data.per_class={data.per_class} leaves out {len(rows) - len(kept)} tile(s).")
    needed = np.flatnonzero(sides != "unused")
    return [tiles[row] for row in needed], sides[needed]


def refuse_copies_across(store: Store, sides: np.ndarray) -> None:
    trained = {store.digests[row]: store.tiles[row].name for row in np.flatnonzero(sides == "train").tolist()}
    copies = [row for row in np.flatnonzero(sides == "test").tolist() if store.digests[row] in trained]
    if copies:
        pairs = some((f"{trained[store.digests[row]]} = {store.tiles[row].name}" for row in copies), 20)
        raise Refusal(f"The same pixels are on both the training and the test side: {pairs}. Remove one of each.")


def hold_out_fold(store: Store, sides: np.ndarray, data: ConfigDict, seed: int) -> tuple[int, str]:
    """Makes `data.fold` the test side, if it is set. Gives the number of folds, and words for how they were made."""
    if not data.folds and data.fold is None:
        return 0, ""
    rows = np.flatnonzero(sides == "train")
    tiles = [store.tiles[row] for row in rows.tolist()]
    groups = len({tile.group for tile in tiles})
    if data.folds == EACH_GROUP and groups < 2:
        raise Refusal("data.folds=-1 leaves out each slide in turn, and needs two or more. Set data.group_by.")
    fold_of, kind = draw_folds(
        tiles, store.digests[rows], groups if data.folds == EACH_GROUP else data.folds or 1, seed
    )
    names, fold_of = np.unique(fold_of, return_inverse=True)
    if len(names) < 2 or (data.fold or 0) >= len(names):
        raise Refusal(f"There are {len(names)} fold(s). Set data.folds to 2 or more, and data.fold below that.")
    labels = np.array([tile.label for tile in tiles])
    if bare := [fold for fold in range(len(names)) if len(set(labels[fold_of != fold])) < 2]:
        held_groups = some(sorted({tile.group for tile, fold in zip(tiles, fold_of, strict=True) if fold == bare[0]}))
        raise Refusal(
            f"Without {held_groups or 'one fold'} only one class is left to learn. Label more, or lower data.folds."
        )
    held = rows[fold_of == data.fold]
    sides[rows[np.isin(store.digests[rows], store.digests[held])]] = "unused"  # copies of them, on other slides
    sides[held] = "test"
    return len(names), kind


def draw_sides(store: Store, sides: np.ndarray, data: ConfigDict, split_seed: int, seed: int) -> None:
    labels = np.array([tile.label for tile in store.tiles])
    groups = np.array([tile.group for tile in store.tiles])
    learnable = [store.tiles[row] for row in np.flatnonzero(sides == "train").tolist()]
    if len({tile.group for tile in learnable}) == 1 and all(tile.group and tile.place for tile in learnable):
        groups = np.full(len(sides), "", "U2")  # of one slide, the most that can be held out is a part
        groups[sides == "train"] = splits.spatial_blocks(learnable)

    def hold_out(side: str, share: float, random: np.random.Generator) -> None:
        rows = np.flatnonzero(sides == "train")
        if groups[rows[0]]:
            held = splits.hold_out_groups(rows, labels, groups, share, random)
        else:
            held = splits.hold_out_tiles(rows, labels, store.digests, share, random)
        # Two slides can share an image, such as blank glass, and then it must not be scored.
        copied = np.isin(store.digests[held], store.digests[np.setdiff1d(rows, held)])
        sides[held] = np.where(copied, "unused", side)

    if data.test_share and not (data.folds or data.train_list or data.test_list or data.test_path):
        hold_out("test", data.test_share, np.random.default_rng([split_seed, 1]))
    if data.validation_share:
        hold_out("validation", data.validation_share, np.random.default_rng([split_seed, 2]))
    if not data.train_list:
        rows = np.flatnonzero(sides == "train")
        kept = splits.subsample(rows, labels, np.random.default_rng([seed, 3]), data.fraction)
        kept = np.random.default_rng([seed, 7]).permutation(kept)[: data.train_count]
        sides[np.setdiff1d(rows, kept)] = "unused"
