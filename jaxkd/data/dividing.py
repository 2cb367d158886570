"""Gives each gathered tile its side of the split, and keeps the sides apart."""

import dataclasses

import numpy as np

from jaxkd.data import splits
from jaxkd.data.classes import check_count
from jaxkd.data.dataset import SCORED, Dataset
from jaxkd.data.folds import draw_folds
from jaxkd.data.leaks import Seen, akin
from jaxkd.data.notes import notes_on
from jaxkd.data.spec import EACH_GROUP, DataSpec
from jaxkd.support.errors import Refusal, some


def divide(gathered: Dataset, spec: DataSpec, teacher: Seen | None = None) -> Dataset:
    """What a saved `teacher` has seen is not scored."""
    dataset = dataclasses.replace(gathered, sides=gathered.sides.copy(), notes=list(gathered.notes))
    if not spec.test_path:
        _refuse_copies_across(dataset)
    given = np.isin(dataset.sides, SCORED).any()
    if spec.fold is not None:
        _hold_out_fold(dataset, spec)
    if spec.test_share and not (given or spec.folds or spec.train_list):
        _hold_out(dataset, "test", spec.test_share, np.random.default_rng([spec.split_seed, 1]))
    if spec.validation_share and "validation" not in dataset.sides:
        _hold_out(dataset, "validation", spec.validation_share, np.random.default_rng([spec.split_seed, 2]))
    if not spec.train_list:
        _keep_fraction(dataset, spec)
    if spec.test_path:
        _leave_unscored(dataset, dataset.seen(dataset.rows("train")), ("test",), "Training has")
    _clear_pool(dataset)
    if teacher:
        _leave_unscored(dataset, teacher, SCORED, "The saved teacher learnt from", bool(spec.test_list))
    return checked(dataset, spec)


def checked(dataset: Dataset, spec: DataSpec) -> Dataset:
    check_count(set(dataset.classes), "The training side of the split")
    tested = {tile.label for tile in dataset.tiles("test")}
    if tested and not spec.folds and tested.isdisjoint(dataset.classes):
        raise Refusal(
            f"The test tiles' classes ({some(sorted(tested))}) are none of the training tiles'. Name them alike."
        )
    dataset.notes.extend(notes_on(dataset))
    return dataset


def outer_folds(gathered: Dataset, spec: DataSpec) -> tuple[np.ndarray, str]:
    """The fold of each training tile under `data.folds`, from 0, and words for how they were made."""
    tiles = gathered.tiles("train")
    groups = len({tile.group for tile in tiles})
    if spec.folds == EACH_GROUP and groups < 2:
        raise Refusal("data.folds=-1 leaves out each slide in turn, and needs two or more. Set data.group_by.")
    count = groups if spec.folds == EACH_GROUP else spec.folds or 1
    fold_of, kind = draw_folds(tiles, gathered.store.digests[gathered.rows("train")], count, spec.split_seed)
    names, fold_of = np.unique(fold_of, return_inverse=True)
    if len(names) < 2 or (spec.fold or 0) >= len(names):
        raise Refusal(f"There are {len(names)} fold(s). Set data.folds to 2 or more, and data.fold below that.")
    labels = np.array([tile.label for tile in tiles])
    if bare := [fold for fold in range(len(names)) if len(set(labels[fold_of != fold])) < 2]:
        held_groups = some(sorted({tile.group for tile, fold in zip(tiles, fold_of, strict=True) if fold == bare[0]}))
        raise Refusal(
            f"Without {held_groups or 'one fold'} only one class is left to learn. Label more, or lower data.folds."
        )
    return fold_of, kind


def _refuse_copies_across(dataset: Dataset) -> None:
    store = dataset.store
    trained = {store.digests[row]: store.tiles[row].name for row in dataset.rows("train").tolist()}
    if copies := [row for row in dataset.rows(*SCORED).tolist() if store.digests[row] in trained]:
        pairs = some((f"{trained[store.digests[row]]} = {store.tiles[row].name}" for row in copies), 20)
        raise Refusal(f"The same pixels are on both the training and the test side: {pairs}. Remove one of each.")


def _hold_out_fold(dataset: Dataset, spec: DataSpec) -> None:
    store, sides = dataset.store, dataset.sides
    sides[dataset.rows("train")[outer_folds(dataset, spec)[0] == spec.fold]] = "test"
    # Such as copies of them, on other slides.
    sides[akin(store.tiles, store.digests, sides == "test", sides == "train") & (sides == "train")] = "unused"


def _hold_out(dataset: Dataset, side: str, share: float, random: np.random.Generator) -> None:
    store, rows, tiles = dataset.store, dataset.rows("train"), dataset.tiles("train")
    labels, digests, own = np.array([tile.label for tile in tiles]), store.digests[rows], np.arange(len(rows))
    groups = np.array([tile.group or digest for tile, digest in zip(tiles, digests, strict=True)])
    if len(set(groups)) == 1 and all(tile.place for tile in tiles):
        groups = splits.spatial_blocks(tiles).astype(str)  # of one slide, the most that can be held out is a part
    if any(tile.group for tile in tiles):
        held = splits.hold_out_groups(own, labels, groups, share, random)
    else:
        held = splits.hold_out_tiles(own, labels, digests, share, random)
    # Two slides can share an image, such as blank glass, and then it must not be scored.
    dataset.sides[rows[held]] = np.where(np.isin(digests[held], np.delete(digests, held)), "unused", side)


def _keep_fraction(dataset: Dataset, spec: DataSpec) -> None:
    rows, labels = dataset.rows("train"), np.array([tile.label for tile in dataset.store.tiles])
    kept = splits.subsample(rows, labels, np.random.default_rng([spec.seed, 3]), spec.fraction)
    kept = np.random.default_rng([spec.seed, 7]).permutation(kept)[: spec.train_count]
    dataset.sides[np.setdiff1d(rows, kept)] = "unused"


def _leave_unscored(dataset: Dataset, seen: Seen, sides: tuple[str, ...], who: str, fixed: bool = False) -> None:
    """A `fixed` test set, such as a published one, means nothing with tiles left out."""
    store, rows = dataset.store, dataset.rows(*sides)
    if len(spoilt := rows[seen.covers([store.tiles[row] for row in rows], store.digests[rows])]):
        cause = f"{who} {len(spoilt)} of this run's held-out tiles, or their slides"
        dataset.sides[spoilt] = "unused"
        if fixed or (len(spoilt) == len(rows) and sides == ("test",)):
            raise Refusal(f"{cause}: {some((store.tiles[row].name for row in spoilt), 3)}. Test on other slides.")
        dataset.notes.append(f"{cause}, so those are left out of the scores.")


def _clear_pool(dataset: Dataset) -> None:
    """Drops each unlabelled tile that repeats another, or would leak."""
    store, sides = dataset.store, dataset.sides
    pool, trained, first = sides == "unlabelled", sides == "train", np.zeros(len(sides), bool)
    first[np.flatnonzero(pool)[np.unique(store.digests[pool], return_index=True)[1]]] = True
    leaking = pool & akin(store.tiles, store.digests, np.isin(sides, SCORED), trained)
    sides[leaking | pool & (~first | np.isin(store.digests, store.digests[trained]))] = "unused"
    if leaking.any():
        dataset.notes.append(
            f"{leaking.sum()} unlabelled tile(s) are held-out tiles or from their slides, and are left out."
        )
