"""From a config to checked tiles and their split."""

import collections
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict

from jaxkd.data import splits
from jaxkd.data.folds import draw_folds
from jaxkd.data.pool import clear_pool, find_pool
from jaxkd.data.resize import SAME_SCALE, Size, scaled
from jaxkd.data.sources import find_tiles, public_tiles, with_groups
from jaxkd.data.store import Store, usual_size
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal, some

MOST_CLASSES = 1000
EACH_GROUP = -1  # as `data.folds`
SCORED = ("validation", "test")
USED = ("train", "unlabelled", *SCORED)
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclasses.dataclass(frozen=True)
class Dataset:
    store: Store
    sides: np.ndarray  # for each tile: one of USED, or unused
    tile_size: Size  # as the files have it
    mpp: float | None
    notes: list[str]  # what the user should know about these tiles
    folds: int = 0  # of `data.folds`, those that have tiles
    fold_kind: str = ""

    def rows(self, *sides: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.sides, sides))

    def tiles(self, side: str) -> list[Tile]:
        return [self.store.tiles[row] for row in self.rows(side)]

    @property
    def counts(self) -> dict[str, int]:
        return {side: len(self.rows(side)) for side in USED}

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({tile.label for tile in self.tiles("train")}))

    @property
    def by_class(self) -> list[np.ndarray]:
        """The training tiles' rows."""
        rows = self.rows("train")
        return [rows[self.targets[rows] == place] for place in range(len(self.classes))]

    def classes_in_turn(self, count: int) -> np.ndarray:
        """Rows of training tiles: one of each class, then another, until there are `count`."""
        shuffled = [np.random.default_rng(0).permutation(rows) for rows in self.by_class]
        return np.array([rows[turn] for turn in range(count) for rows in shuffled if turn < len(rows)][:count])

    @functools.cached_property
    def targets(self) -> np.ndarray:
        """Each tile's place in `classes`, or -1."""
        places = {name: place for place, name in enumerate(self.classes)}
        return np.array([places.get(tile.label, -1) for tile in self.store.tiles], np.int32)


def load_dataset(
    config: ConfigDict, longest_side: int, seen: frozenset[str] = frozenset(), pool_size: int = 0
) -> Dataset:
    """Tiles with a side above `longest_side` are reduced to it, once. Those `seen` by a teacher are not scored.

    `pool_size` is the number of unlabelled tiles that the run could use.
    """
    data, notes = config.data, list[str]()
    if not data.path and not data.public:
        raise Refusal("This config has no data of its own. Set data.path to your labelled tiles.")
    if data.test_path and data.test_list:
        raise Refusal("data.test_path and data.test_list both name the test tiles. Set one of them.")
    if data.folds and (data.test_path or data.test_list or data.train_list):
        raise Refusal(
            "data.folds tests on every tile in turn. Leave data.test_path and the lists empty, or set it to 0."
        )
    split_seed = config.seed if data.split_seed is None else data.split_seed
    found = find_tiles(data.path) if data.path else public_tiles(data.public)
    blank = [tile for tile in found if not tile.label]
    if blank and not pool_size:
        notes.append(f"{len(blank)} tile(s) of {data.path} have no label, and are left out.")
    tiles, sides = _given_sides(labelled_tiles(found, data.path, data.group_by), data, split_seed, notes)
    if data.test_path:
        tests = labelled_tiles(find_tiles(data.test_path), data.test_path, data.group_by)
        tiles, sides = tiles + tests, np.append(sides, ["test"] * len(tests))
    learnable = [tile for tile, side in zip(tiles, sides, strict=True) if side != "test"]
    _check_classes({tile.label for tile in learnable}, data.path or data.public)

    tile_size = usual_size(learnable)
    if pool := find_pool(blank, config, pool_size) if pool_size else []:
        tiles, sides = tiles + pool, np.append(sides, ["unlabelled"] * len(pool))
    scales = sorted({tile.mpp for tile in tiles if tile.mpp})
    if scales and scales[-1] > (1 + SAME_SCALE) * scales[0]:
        raise Refusal(f"The tiles are at {some(scales)} µm/px. Cut them all with one --target-mpp.")
    store = Store(tiles, scaled(tile_size, min(longest_side, max(tile_size))), data.resident_gb * 1e9)
    _refuse_copies_across(store, sides)
    folds, fold_kind = _hold_out_fold(store, sides, data, split_seed)
    _draw_sides(store, sides, data, split_seed, config.seed)
    clear_pool(store, sides, notes)
    taught = splits.learnt(seen, store.digests, tiles)
    if spoilt := np.flatnonzero(taught & np.isin(sides, SCORED)).tolist():
        cause = f"The saved teacher learnt from {len(spoilt)} of this run's held-out tiles, or their slides"
        if data.test_list or data.test_path:
            raise Refusal(f"{cause}: {some((tiles[row].name for row in spoilt), 3)}. Test on other tiles.")
        sides[spoilt] = "unused"
        notes.append(f"{cause}, so those are not scored.")
    dataset = Dataset(store, sides, tile_size, data.mpp or tiles[0].mpp, notes, folds, fold_kind)
    _check_classes(set(dataset.classes), "The training side of the split")
    tested = {tile.label for tile in dataset.tiles("test")}
    if tested and not folds and tested.isdisjoint(dataset.classes):
        raise Refusal(
            f"The test tiles' classes ({some(sorted(tested))}) are none of the training tiles'. Name them alike."
        )
    notes.extend(_notes(dataset))
    return dataset


def labelled_tiles(found: list[Tile], source: str, group_by: str) -> list[Tile]:
    tiles = [tile for tile in found if tile.label]
    if not tiles:
        raise Refusal(f"{source} gives no labels. Put the tiles in a folder for each class, or fill a label column.")
    if group_by:
        return with_groups(tiles, group_by)
    if any(tile.group for tile in tiles) and (blank := [tile.name for tile in tiles if not tile.group]):
        raise Refusal(f"{source} gives no group for {some(blank, 3)}. Give every tile one, or set data.group_by.")
    return tiles


def _check_classes(classes: set[str], source: str) -> None:
    if len(classes) < 2:
        raise Refusal(f"{source} has {len(classes)} class ({some(classes)}). Give two or more, such as a folder each.")
    if {name.lower() for name in classes} <= _SPLIT_NAMES:
        raise Refusal(f"{source} holds {some(sorted(classes))}, not classes. Set data.path and data.test_path to them.")
    if len(classes) > MOST_CLASSES:
        raise Refusal(f"{source} has {len(classes)} classes, past the limit of {MOST_CLASSES}. Check the labels.")


def _given_sides(tiles: list[Tile], data: ConfigDict, seed: int, notes: list[str]) -> tuple[list[Tile], np.ndarray]:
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


def _refuse_copies_across(store: Store, sides: np.ndarray) -> None:
    trained = {store.digests[row]: store.tiles[row].name for row in np.flatnonzero(sides == "train").tolist()}
    copies = [row for row in np.flatnonzero(sides == "test").tolist() if store.digests[row] in trained]
    if copies:
        pairs = some((f"{trained[store.digests[row]]} = {store.tiles[row].name}" for row in copies), 20)
        raise Refusal(f"The same pixels are on both the training and the test side: {pairs}. Remove one of each.")


def _hold_out_fold(store: Store, sides: np.ndarray, data: ConfigDict, seed: int) -> tuple[int, str]:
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


def _draw_sides(store: Store, sides: np.ndarray, data: ConfigDict, split_seed: int, seed: int) -> None:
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


def _notes(dataset: Dataset) -> Iterator[str]:
    store, tests = dataset.store, dataset.tiles("test")
    height, width = dataset.tile_size
    if len(store.sizes) > 1:
        yield f"The tiles come in {len(store.sizes)} sizes. All are scaled to the usual one, {width}×{height} px."
    elif height != width:
        yield f"The tiles are {width}×{height} px, and keep that shape."
    labelled = [(tile, digest) for tile, digest in zip(store.tiles, store.digests, strict=True) if tile.label]
    labels_of = collections.defaultdict(set)
    for tile, digest in labelled:
        labels_of[digest].add(tile.label)
    if copies := len(labelled) - len(labels_of):
        yield f"{copies} tile(s) repeat another's pixels. No copy is on both sides of the split."
    if torn := [tile.name for tile, digest in labelled if len(labels_of[digest]) > 1]:
        yield f"The same pixels have different labels in {some(torn)}."
    tested = {tile.label for tile in tests}
    if tests and (unscored := sorted(set(dataset.classes) - tested)):
        yield f"No test tile is of {some(unscored, 20)}, so that cannot be scored."
    if unlearnt := sorted(tested - set(dataset.classes)):
        yield f"No training tile is of {some(unlearnt, 20)}, so those test tiles all count as mistakes."
    groups = {tile.group for tile in tests if tile.group}
    if shared := groups & {tile.group for tile in dataset.tiles("train")}:
        yield f"Test and training tiles share the groups {some(sorted(shared))}: expect less on a new slide."
    elif groups:
        yield f"The test tiles come from {len(groups)} group(s) that gave no training tile."
