"""The one rule on leaks: what is learnt from and what is scored share no pixels, and no known slide or patient.

`akin` applies it within a run, and `Seen` is what a model keeps in order to apply it later.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence

import numpy as np

from jaxkd.data.groups import groups_in
from jaxkd.data.tiles import Tile
from jaxkd.images.glass import is_blank


def akin(tiles: Sequence[Tile], digests: np.ndarray, held: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """Which tiles must not be learnt from, if those that are `held` are to be scored. All three are bools.

    A slide that has `learnt` tiles too, because it is the only one or a list divides it, cannot be kept apart.
    """
    names = [tile.origins for tile in tiles]
    apart = set[str]().union(*itertools.compress(names, held)).difference(*itertools.compress(names, learnt))
    return np.isin(digests, digests[held]) | np.array([not apart.isdisjoint(own) for own in names], bool)


@dataclasses.dataclass(frozen=True)
class Seen:
    """What a model and its teachers learnt from, labelled or not."""

    tiles: frozenset[str] = frozenset()  # digests of pixels
    groups: frozenset[str] = frozenset()  # digests of names, which may be patients' numbers
    patterns: tuple[str, ...] = ()  # each `data.group_by` that found those names

    @classmethod
    def of(cls, tiles: Sequence[Tile], digests: np.ndarray, pattern: str) -> "Seen":
        names = {name for tile in tiles for name in tile.origins}
        return cls(frozenset(digests.tolist()), frozenset(map(_digest, names)), (pattern,) if pattern else ())

    def __or__(self, other: "Seen") -> "Seen":
        patterns = tuple(dict.fromkeys(self.patterns + other.patterns))
        return Seen(self.tiles | other.tiles, self.groups | other.groups, patterns)

    def names_in(self, tiles: Sequence[Tile]) -> list[set[str]]:
        """Each tile's own, and those that are found as training found its slides'."""
        found = [groups_in(tiles, pattern) for pattern in self.patterns]
        return [{*tile.origins, *more} - {""} for tile, *more in zip(tiles, *found, strict=True)]

    def covers(self, tiles: Sequence[Tile], digests: Sequence[str] | np.ndarray) -> np.ndarray:
        """Which tiles must not be scored."""
        same = np.isin(digests, list(self.tiles))
        named = np.array([not self.groups.isdisjoint(map(_digest, own)) for own in self.names_in(tiles)], bool)
        groups = {tile.group for tile in itertools.compress(tiles, named)}
        for tile in itertools.compress(tiles, same):
            # Blank glass can be the same to the last pixel on two slides, so it says nothing of the rest.
            if tile.group and tile.group not in groups and not is_blank(np, tile.pixels()[None], tile.mpp)[0]:
                groups.add(tile.group)
        return same | named | np.isin([tile.group for tile in tiles], list(groups - {""}))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:8]
