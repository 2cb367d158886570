"""Folds for cross-validation, as independent of each other as what is known of the tiles allows."""

from collections.abc import Sequence

import numpy as np

from jaxkd.data.tiles import Tile


def draw_folds(tiles: Sequence[Tile], digests: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, str]:
    """Each tile's fold, and words for how they were made."""
    groups, labels = np.array([tile.group for tile in tiles]), np.array([tile.label for tile in tiles])
    if len(set(groups)) > 1:
        return _deal(groups, labels, count, seed), "by slide"
    if all(tile.place for tile in tiles):
        blocks = _blocks(np.array([tile.place for tile in tiles]), np.arange(len(tiles)), 4)
        units = np.zeros(len(tiles), int)
        for number, members in enumerate(blocks):
            units[members] = number
        return _deal(units, labels, count, seed), "within-slide, by spatial blocks"
    return _deal(digests, labels, count, seed), "within-slide, by random tiles" if groups[0] else "by random tiles"


def _blocks(places: np.ndarray, members: np.ndarray, cuts: int) -> list[np.ndarray]:
    """Halves the tiles across their longer extent, again and again."""
    if not cuts or len(members) < 2:
        return [members]
    along = places[members, np.ptp(places[members], axis=0).argmax()]
    halves = np.array_split(members[np.argsort(along, kind="stable")], 2)
    return [block for half in halves for block in _blocks(places, half, cuts - 1)]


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
