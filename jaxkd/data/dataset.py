"""From a config to checked tiles and their split."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
from ml_collections import ConfigDict

from jaxkd.data.pool import clear_pool, find_pool
from jaxkd.data.resize import SAME_SCALE, Size, scaled
from jaxkd.data.sides import draw_sides, given_sides, hold_out_fold, refuse_copies_across
from jaxkd.data.sources import find_tiles, public_tiles, with_groups
from jaxkd.data.store import Store, usual_size
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal, some

MOST_CLASSES = 1000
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
    config: ConfigDict,
    longest_side: int,
    has_learnt: Callable[[np.ndarray, list[Tile]], np.ndarray] | None = None,
    pool_size: int = 0,
) -> Dataset:
    """Tiles with a side above `longest_side` are reduced to it, once. Those that a teacher `has_learnt` are not scored.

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
    tiles, sides = given_sides(labelled_tiles(found, data.path, data.group_by), data, split_seed, notes)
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
    refuse_copies_across(store, sides)
    folds, fold_kind = hold_out_fold(store, sides, data, split_seed)
    draw_sides(store, sides, data, split_seed, config.seed)
    clear_pool(store, sides, notes)
    if has_learnt and (spoilt := np.flatnonzero(has_learnt(store.digests, tiles) & np.isin(sides, SCORED)).tolist()):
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
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(tile.label for tile in tiles):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise Refusal(f"{source} has both {first!r} and {label!r}. Spell each class one way.")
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
