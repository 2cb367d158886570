"""A run's tiles, and the side of the split that each is on."""

import dataclasses
import functools

import numpy as np

from jaxkd.data.leaks import Seen
from jaxkd.data.store import Store
from jaxkd.data.tiles import Tile

SCORED = ("validation", "test")
USED = ("train", "unlabelled", *SCORED)


@dataclasses.dataclass(frozen=True)
class Dataset:
    store: Store
    sides: np.ndarray  # for each tile: one of USED, or unused
    group_by: str = ""  # the pattern that found the tiles' groups
    notes: list[str] = dataclasses.field(default_factory=list)  # what the user should know about these tiles

    def seen(self, rows: np.ndarray) -> Seen:
        """What a model has seen once it has learnt from these."""
        return Seen.of([self.store.tiles[row] for row in rows], self.store.digests[rows], self.group_by)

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
        """Each tile's place in `classes`, or -1. An unlabelled tile has none, whatever is known of it."""
        places = {name: place for place, name in enumerate(self.classes)}
        known = np.array([places.get(tile.label, -1) for tile in self.store.tiles], np.int32)
        return np.where(self.sides == "unlabelled", -1, known)
