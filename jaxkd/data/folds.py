"""Folds for cross-validation, as independent of each other as what is known of the tiles allows."""

from collections.abc import Sequence

import numpy as np

from jaxkd.data.splits import spatial_blocks
from jaxkd.data.tiles import Tile
from jaxkd.support.errors import some

BY_SLIDE, BY_BLOCK = "by slide", "within-slide, by spatial blocks"


def draw_folds(tiles: Sequence[Tile], digests: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, str]:
    """Each tile's fold, and words for how they were made."""
    groups, labels = np.array([tile.group for tile in tiles]), np.array([tile.label for tile in tiles])
    if len(set(groups)) > 1:
        kind = BY_SLIDE if "" not in groups else "by slide where that is known, and else by random tiles"
        return _deal(np.where(groups == "", digests, groups), labels, count, seed), kind
    if all(tile.place for tile in tiles):
        return _deal(spatial_blocks(tiles), labels, count, seed), BY_BLOCK
    return _deal(digests, labels, count, seed), "within-slide, by random tiles" if groups[0] else "by random tiles"


def folds_within_slides(tiles: Sequence[Tile], digests: np.ndarray, count: int) -> np.ndarray:
    """Each tile's fold: by spatial blocks of each slide where the places are known, and else by random tiles."""
    units, groups = digests.astype(object), np.array([tile.group if tile.place else "" for tile in tiles])
    for group in set(groups) - {""}:
        own = np.flatnonzero(groups == group)
        units[own] = [f"{group}/{block}" for block in spatial_blocks([tiles[row] for row in own.tolist()])]
    return _deal(units, np.array([tile.label for tile in tiles]), count, 0)


def lacking_note(unlearnt: Sequence[Tile], kind: str) -> str:
    """For one fold's held-out tiles of the classes that the other folds lack."""
    held, classes = (some(sorted({getattr(tile, key) for tile in unlearnt} - {""})) for key in ("group", "label"))
    held = {BY_SLIDE: held, BY_BLOCK: "one block"}.get(kind, "one fold")
    return (
        f"Without {held} there is no {classes} to learn from, so those tiles count as mistakes. "
        "Label each class in more places."
    )


def _deal(units: np.ndarray, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each unit, largest first, goes whole to the fold that has least of its classes so far."""
    _, unit_of = np.unique(units, return_inverse=True)
    _, class_of = np.unique(labels, return_inverse=True)
    contents = np.zeros((unit_of.max() + 1, class_of.max() + 1))
    np.add.at(contents, (unit_of, class_of), 1)
    order = np.random.default_rng([seed, 4]).permutation(len(contents))
    held, fold_of = np.zeros((count, contents.shape[1])), np.zeros(len(contents), int)
    for unit in order[np.argsort(-contents[order].sum(1), kind="stable")]:
        fold_of[unit] = np.lexsort((held.sum(1), held @ contents[unit]))[0]
        held[fold_of[unit]] += contents[unit]
    return fold_of[unit_of]
