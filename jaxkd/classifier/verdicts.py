"""What a model says of tiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxkd.classifier.adapting import adapted

GLASS = "glass"


class Verdicts(NamedTuple):
    """A row for each tile."""

    probabilities: np.ndarray  # NaN if it could not be read
    blank: np.ndarray
    bare: np.ndarray  # blank, where the model has no class for that: it is glass, and of none of the classes
    unfamiliar: np.ndarray
    sketches: np.ndarray  # of its features, if they were asked for

    @classmethod
    def of(cls, probabilities: np.ndarray, bare: np.ndarray | None = None, sketch_width: int = 0) -> "Verdicts":
        """With no other flags."""
        blank, own, unfamiliar = np.zeros((3, len(probabilities)), bool)
        sketches = np.zeros((len(probabilities), sketch_width), np.float32)
        return cls(probabilities, blank, own if bare is None else bare, unfamiliar, sketches)

    @classmethod
    def joined(cls, parts: Sequence["Verdicts"]) -> "Verdicts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: np.ndarray | Sequence[int]) -> "Verdicts":
        return Verdicts(*(each[np.asarray(rows, int)] for each in self))

    def names(self, classes: Sequence[str]) -> list[str]:
        """The one answer for each tile, which every table, score and method gives."""
        places = zip(self.probabilities.argmax(1), self.bare, strict=True)
        return [GLASS if bare else classes[place] for place, bare in places]

    def adapted(self, groups: Sequence[str] | None = None) -> "Verdicts":
        """Each tile's probabilities are smoothed with those of its nearest neighbours on its own slide."""
        names, shared = np.array(groups or [""] * len(self.blank)), self.probabilities.copy()
        for name in np.unique(names):
            if (rows := (names == name) & ~self.blank & ~np.isnan(shared[:, 0])).any():
                shared[rows] = adapted(shared[rows], self.sketches[rows])
        return self._replace(probabilities=shared)
