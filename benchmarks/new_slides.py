"""The figures of docs/results.md on Kather-2016's held-out slides, on the unfamiliar flag, and on int8.

python -m benchmarks.new_slides TILES SPLITS [held_out|moving|flag|int8 ...]
"""

import dataclasses
import sys

import numpy as np

from benchmarks.kather import SLIDE, Kather
from jaxkd.classifier.flag_threshold import with_known

GLASS = 7


def _slides(data: Kather) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each slide's tiles, and the others' in a random order."""
    slides, random = np.array([tile.group for tile in data.store.tiles]), np.random.default_rng(0)
    return [
        (np.flatnonzero(slides == each), random.permutation(np.flatnonzero(slides != each)))
        for each in np.unique(slides)
    ]


def held_out(tiles: str, lists: str) -> None:
    data = Kather(tiles, group_by=SLIDE)
    right = np.zeros((2, len(data.labels)), bool)
    for own, others in _slides(data):
        model = with_known(data.trained(others[:2496]), data.dataset(others[:2496]))
        plain = model.over(model.stored(data.store, own), sketch=True)
        right[:, own] = [each.probabilities.argmax(1) == data.labels[own] for each in (plain, plain.adapted())]
    for name, each in zip(("Alone", "Adapted"), right, strict=True):
        print(f"{name}: {each[data.labels < GLASS].mean():.2%} of tissue, {each.mean():.2%} of all tiles.")


def moving(tiles: str, lists: str) -> None:
    """24 labels from half of a new slide are added to 248 from the others, and its other half is scored."""
    data, found = Kather(tiles, group_by=SLIDE), []
    for own, others in _slides(data):
        pool, test = np.array_split(np.random.default_rng(0).permutation(own), 2)
        known = data.dataset(others).classes_in_turn(248)
        added = (pool[:0], pool[:24], data.suggested(known, pool, 24))
        found.append(
            [data.right(data.trained(np.append(known, each)), test[data.labels[test] < GLASS]) for each in added]
        )
    for name, each in zip(("As it was", "With 24 at random", "With 24 suggested"), np.hstack(found), strict=True):
        print(f"{name}: {each.mean():.1%} of tissue.")


def flag(tiles: str, lists: str) -> None:
    """248 labels less one class, on the published splits."""
    data, found = Kather(tiles, lists), np.zeros((3, GLASS, 2))
    for split, lacking in np.ndindex(3, GLASS):
        train, test = (data.listed(str(split + 1), name) for name in ("train_10", "test_100"))
        train, test = train[data.labels[train] != lacking], test[data.labels[test] < GLASS]
        flagged = with_known(data.trained(train), data.dataset(train)).judge_stored(data.store, test).unfamiliar
        found[split, lacking] = (
            flagged[data.labels[test] != lacking].mean(),
            flagged[data.labels[test] == lacking].mean(),
        )
    print(f"Flagged: {found[..., 0].mean():.1%} of known tissue, and {found[..., 1].mean():.1%} of the missing class:")
    print(
        *(f"{name} {share:.0%}" for name, share in zip(data.whole.classes, found[..., 1].mean(0), strict=False)),
        sep=", ",
    )


def int8(tiles: str, lists: str) -> None:
    data = Kather(tiles, lists)
    for split in "123":
        model, test = data.trained(data.listed(split, "train_10")), data.listed(split, "test_100")
        quick, exact = (
            each.judge_stored(data.store, test).probabilities
            for each in (model, dataclasses.replace(model, graphs=None))
        )
        print(f"Split {split}: int8 names float32's class for {np.mean(quick.argmax(1) == exact.argmax(1)):.2%}.")


if __name__ == "__main__":
    for part in (held_out, moving, flag, int8):
        if part.__name__ in sys.argv[3:] or not sys.argv[3:]:
            part(*sys.argv[1:3])
