"""A solved head, kept up to date in a moment while labels change and the next one is being solved.

Solving takes seconds, since the scaling, the unlabelled tiles' guesses and the settings all follow from the labels.
Until then its scores are shifted by as much as the changes move a plain regression in its own space. With no
changes they are exactly its own.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jaxkd.fewshot.head import Head, from_labels_alone
from jaxkd.models.texture import kernel

_MOST_ANCHORS, _MOST_CHANGES = 500, 200  # the latest of the labels that it was solved with, and of those since
Labels = Mapping[str, str]  # the class of each tile, by any name for it


class Interim:
    def __init__(
        self, head: Head, classes: Sequence[str], labels: Labels, features_of: Callable[[list[str]], np.ndarray]
    ) -> None:
        self.head, self.classes, self.labels, self.features_of = head, list(classes), labels, features_of
        self.rows: dict[str, int] = {}  # in `anchors`, which only grows
        self.anchors = np.zeros((0, len(head.centre)), np.float32)
        self._anchor(list(labels)[-_MOST_ANCHORS:])

    def shift(self, labels: Labels, classes: Sequence[str]) -> np.ndarray | None:
        """Coefficients for the anchors, with a column for each of `classes`. None if no label has changed."""
        changed = [tile for tile in {**self.labels, **labels} if self.labels.get(tile) != labels.get(tile)]
        if not changed:
            return None
        self._anchor(changed[-_MOST_CHANGES:])
        before = self._regression(self.labels, self.classes)
        return self._regression(labels, classes) - _as_columns(before, self.classes, classes)

    def _anchor(self, tiles: list[str]) -> None:
        if new := [tile for tile in tiles if tile not in self.rows]:
            self.anchors = np.concatenate([self.anchors, self.head.points(self.features_of(new))])
            self.rows |= {tile: row for row, tile in enumerate(new, len(self.rows))}

    def _regression(self, labels: Labels, classes: Sequence[str]) -> np.ndarray:
        coefficients = np.zeros((len(self.rows), len(classes)), np.float32)
        if tiles := [tile for tile in self.rows if tile in labels]:
            rows, targets = [self.rows[tile] for tile in tiles], np.equal.outer([labels[t] for t in tiles], classes)
            coefficients[rows] = from_labels_alone(self.anchors[rows], targets)
        return coefficients


@dataclasses.dataclass
class Scored:
    """Some tiles under an `Interim`."""

    interim: Interim
    solved: np.ndarray  # the head's own scores
    points: np.ndarray | None  # they are large. Without them, the scores stay as they were solved
    likeness: np.ndarray  # to the first anchors

    @classmethod
    def of(cls, interim: Interim, features: np.ndarray) -> "Scored":
        head, points = interim.head, interim.head.points(features)
        solved = kernel(np, points, head.landmarks) @ head.coefficients
        return cls(interim, solved, points, kernel(np, points, interim.anchors))

    def scores(self, shift: np.ndarray | None, classes: Sequence[str]) -> np.ndarray:
        scores, points = _as_columns(self.solved, self.interim.classes, classes), self.points
        if shift is None or points is None:
            return scores
        if len(new := self.interim.anchors[self.likeness.shape[1] : len(shift)]):
            self.likeness = np.hstack([self.likeness, kernel(np, points, new)])
        return scores + self.likeness[:, : len(shift)] @ shift


def _as_columns(values: np.ndarray, have: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """A class that is new gets zeros."""
    return values @ np.array([[own == other for other in wanted] for own in have], np.float32).reshape(-1, len(wanted))
