"""Seeded draws of tiles and of whole groups. Tiles go by their row numbers."""

import collections
import math
from collections.abc import Sequence

import numpy as np

from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal

_GROUP_DRAWS = 300


def _share_of(count: int, share: float) -> int:
    """Rounded down, as in the paper, but never to nothing."""
    return max(1, math.floor(count * share + 1e-9))


def _shuffled_classes(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    return [random.permutation(rows[labels[rows] == label]) for label in np.unique(labels[rows])]


def sample(tiles: list[Tile], most: int, seed: int) -> list[Tile]:
    return [tiles[row] for row in np.sort(np.random.default_rng([seed, 6]).permutation(len(tiles))[:most])]


def subsample(
    rows: np.ndarray, labels: np.ndarray, random: np.random.Generator, share: float = 1, most: int | None = None
) -> np.ndarray:
    """A share of each class. With one seed, a smaller share is part of a larger one."""
    classes = _shuffled_classes(rows, labels, random)
    return np.sort(np.concatenate([each[: _share_of(len(each), share)][:most] for each in classes]))


def hold_out_tiles(
    rows: np.ndarray, labels: np.ndarray, digests: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """A share of each class. Copies of one image are all held out, or none is."""
    held: dict[str, bool] = {}
    copies = collections.Counter(digests[rows])
    for members in _shuffled_classes(rows, labels, random):
        room = _share_of(len(members), 1 - share)
        for digest in digests[members]:
            if digest not in held:
                held[digest] = room <= 0
                room -= copies[digest]
    return rows[[held[digest] for digest in digests[rows]]]


def hold_out_groups(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Whole groups: of many random choices, the one that comes nearest to `share` of every class."""
    names, group_of = np.unique(groups[rows], return_inverse=True)
    if len(names) < 2:
        raise Refusal(
            f"All the tiles to divide are of the group {names[0]}, so none can be held out. Add another "
            "slide's tiles, or set data.test_share and data.validation_share to 0."
        )
    classes, class_of = np.unique(labels[rows], return_inverse=True)
    shares = np.zeros((len(names), len(classes)))
    np.add.at(shares, (group_of, class_of), 1)
    shares /= shares.sum(0)

    def draw() -> tuple[float, np.ndarray]:
        order = random.permutation(len(names))
        held = shares[order].cumsum(0)[:-1]
        # Above all, every class must be learnt; and then be scored.
        cost = 100 * (held > 1 - 1e-9).sum(1) + (held == 0).sum(1) + np.abs(held - share).mean(1)
        return cost.min(), order[: cost.argmin() + 1]

    _, chosen = min((draw() for _ in range(_GROUP_DRAWS)), key=lambda drawn: drawn[0])
    return rows[np.isin(group_of, chosen)]


def spatial_blocks(tiles: Sequence[Tile]) -> np.ndarray:
    """Each tile's block, of 16: the tiles of one slide are halved across their longer extent, again and again."""
    places, block_of = np.array([tile.place for tile in tiles]), np.zeros(len(tiles), int)
    for cut in (8, 4, 2, 1):
        for members in [np.flatnonzero(block_of == block) for block in np.unique(block_of)]:
            along = places[members, np.ptp(places[members], axis=0).argmax()]
            block_of[np.array_split(members[np.argsort(along, kind="stable")], 2)[1]] += cut
    return block_of
