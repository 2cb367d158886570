"""Solves for the kernel head: ridge regression onto the labels, with help from unlabelled tiles."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from jaxkd.models.texture import kernel, on_sphere
from jaxkd.support.threads import in_batches

RIDGE = 0.01
_GUESS_RIDGE = 0.5  # so a guessed label counts for a fiftieth of a true one
_ROUNDS = 8
_NEIGHBOURS = 6  # counting the tile itself
_OWN_WEIGHT = 0.3
_GUESS_SHARPNESS = 8
_MOST_WEIGHT = 3
_CHUNK = 2048
_DIRECTIONS = 96


class Head(NamedTuple):
    centre: np.ndarray
    gain: np.ndarray
    nuisance: np.ndarray  # see `on_sphere`
    landmarks: np.ndarray
    coefficients: np.ndarray

    def points(self, features: np.ndarray) -> np.ndarray:
        return on_sphere(np, features, self.centre, self.gain, self.nuisance)

    def scores(self, features: np.ndarray) -> np.ndarray:
        near = (kernel(np, self.points(part), self.landmarks) for part in in_batches(features, _CHUNK))
        return np.concatenate([np.zeros((0, self.coefficients.shape[1])), *(each @ self.coefficients for each in near)])


def nuisance(variations: Sequence[tuple[np.ndarray, float]], gain: np.ndarray) -> np.ndarray:
    """From rows of changes to the features that say nothing of the class, each set with its strength.

    Each leading direction is shrunk by 1/√(1 + the strengths × the scaled changes' mean squares along it).
    """
    weighted = [
        rows * gain * math.sqrt(strength / len(rows)) for rows, strength in variations if strength and len(rows)
    ]
    if not weighted:
        return np.zeros((0, len(gain)), np.float32)
    changes = np.vstack(weighted)
    squares, mixes = (each[..., -_DIRECTIONS:] for each in linalg.eigh(changes @ changes.T, driver="evd"))
    squares = np.maximum(squares, 1e-6)
    return ((mixes * np.sqrt((1 - 1 / np.sqrt(1 + squares)) / squares)).T @ changes).astype(np.float32)


def scaling(
    features: np.ndarray, widths: list[list[int]], drops_first_stage: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A centre and gains that give each backbone equal weight, shared equally among its vectors."""
    spread, gains, start = features.std(0), [], 0
    for backbone in widths:
        dropped = len(backbone) // 4 * drops_first_stage  # a backbone is tapped at four depths
        for place, width in enumerate(backbone):
            own = spread[start : start + width]
            gain = (place >= dropped) / (
                own + 0.3 * own.mean() + 1e-9
            )  # damped, or a steady feature would be all noise
            gains.append(gain / np.sqrt((len(backbone) - dropped) * np.sum((gain * own) ** 2) + 1e-9))
            start += width
    return features.mean(0), np.concatenate(gains).astype(np.float32)


def solve(
    features: np.ndarray,
    widths: list[list[int]],
    labelled: np.ndarray,
    targets: np.ndarray,
    pool: np.ndarray,
    most_landmarks: int,
    effects: sparse.csr_array | None = None,
    variations: Sequence[tuple[np.ndarray, float]] = (),
    drops_first_stage: bool = False,
) -> Head:
    """`labelled` and `pool` are rows of `features`, and `targets` the labelled rows' one-hot classes.

    Every row is a landmark while they fit, with the pool taking what room the labels leave. `effects` are
    from `slide_effects`, and `variations` are for `nuisance`.
    """
    targets = (targets - 1 / targets.shape[1]).astype(np.float32)
    effects = sparse.csr_array((len(labelled), 0), dtype=np.float32) if effects is None else effects
    chosen = _spread_over_classes(targets.argmax(1))[:most_landmarks]
    centre, gain = scaling(features[labelled[chosen]], widths, drops_first_stage)
    head = Head(centre, gain, nuisance(variations, gain / math.sqrt(len(widths))), np.zeros(0), np.zeros(0))
    if len(labelled) > most_landmarks:
        head = head._replace(landmarks=head.points(features[labelled[chosen]]))
        return head._replace(coefficients=_through_landmarks(head, features, labelled, targets, effects))
    landmarks = head.points(features[np.append(labelled, pool)[:most_landmarks]])
    coefficients = _self_trained(kernel(np, landmarks, landmarks), targets, (effects @ effects.T).toarray())
    return head._replace(landmarks=landmarks, coefficients=coefficients)


def from_labels_alone(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The coefficients of the plain regression onto one-hot `targets`."""
    centred = (targets - 1 / targets.shape[1]).astype(np.float32)
    return _ridge(kernel(np, points, points), np.full(len(points), RIDGE, np.float32), centred)


def slide_effects(groups: np.ndarray, labels: np.ndarray, variance: float) -> sparse.csr_array | None:
    """A column for each class on each slide, which the head may fit with and must predict without.

    What only one slide's tiles of a class share then goes into that column, and not into the rule for the class.
    A class of few slides has less to compare, so its columns are given less room.
    """
    if len(set(groups)) < 2 or not variance:
        return None
    cells, cell_of = np.unique(
        np.stack([labels, np.unique(groups, return_inverse=True)[1]]), axis=1, return_inverse=True
    )
    slides = np.bincount(cells[0])
    room = np.sqrt(variance * np.sqrt(slides[labels] / slides[slides > 0].mean()))
    return sparse.csr_array((room.astype(np.float32), (np.arange(len(labels)), cell_of.ravel())))


def _spread_over_classes(labels: np.ndarray) -> np.ndarray:
    """A shuffle that takes the classes in turn, so that a rare class is among the landmarks."""
    order = np.random.default_rng(0).permutation(len(labels))
    turn = np.zeros(len(labels), int)
    for label in np.unique(labels):
        turn[labels[order] == label] = np.arange(np.sum(labels == label))
    return order[np.argsort(turn, kind="stable")]


def _ridge(gram: np.ndarray, ridges: np.ndarray, targets: np.ndarray, shared: np.ndarray | None = None) -> np.ndarray:
    """`shared` is the covariance of the first rows' errors."""
    damped = gram.copy()
    if shared is not None:
        damped[: len(shared), : len(shared)] += shared
    damped[np.diag_indices_from(damped)] += ridges
    return linalg.cho_solve(linalg.cho_factor(damped.T, overwrite_a=True, check_finite=False), targets)


def _self_trained(gram: np.ndarray, targets: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The first rows have `targets`. The others get guesses from their neighbours, round after round.

    Nothing assumes that the classes are equally common. Instead a common class's guesses weigh less, so that it
    cannot swallow a rare one; and neighbours must be mutual, so that a crowd of unknown tissue keeps to itself.
    """
    known, classes = targets.shape
    ridges = np.full(len(gram), RIDGE, np.float32)
    coefficients = _ridge(gram[:known, :known], ridges[:known], targets, shared)
    if len(gram) == known:
        return coefficients
    count = min(_NEIGHBOURS, len(gram) - 1)
    order = np.argpartition(-gram, count, axis=1)[:, : count + 1]
    reach, neighbours = np.take_along_axis(gram, order, 1).min(1), order[known:, :count]
    mutual = (np.take_along_axis(gram[known:], neighbours, 1) >= reach[neighbours] - 1e-6)[..., None]
    for _ in range(_ROUNDS):
        scores = gram[:, : len(coefficients)] @ coefficients
        around = (scores[neighbours] * mutual).sum(1) / np.maximum(mutual.sum(1), 1)
        guesses = special.softmax(_GUESS_SHARPNESS * (_OWN_WEIGHT * scores[known:] + (1 - _OWN_WEIGHT) * around), 1)
        ridges[known:] = _GUESS_RIDGE / (guesses @ np.minimum(1 / classes / guesses.mean(0), _MOST_WEIGHT))
        coefficients = _ridge(gram, ridges, np.vstack([targets, guesses - 1 / classes], dtype=np.float32), shared)
    return coefficients


def _through_landmarks(
    head: Head, features: np.ndarray, rows: np.ndarray, targets: np.ndarray, effects: sparse.csr_array
) -> np.ndarray:
    """The same regression, with coefficients for the landmarks alone (Nyström's method): linear in the rows."""
    normal = RIDGE * linalg.block_diag(kernel(np, head.landmarks, head.landmarks), np.eye(effects.shape[1]))
    pull = np.zeros((len(normal), targets.shape[1]))
    for part in in_batches(np.arange(len(rows)), _CHUNK):
        points = head.points(features[rows[part]])
        near = np.hstack([kernel(np, points, head.landmarks), effects[part].toarray()], dtype=np.float64)
        normal += near.T @ near
        pull += near.T @ targets[part]
    return _ridge(normal, np.full(len(normal), 1e-5), pull)[: len(head.landmarks)].astype(np.float32)
