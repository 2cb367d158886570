"""Solves for the kernel head: ridge regression onto the labels, with help from unlabelled tiles."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from jaxkd.data.store import in_batches
from jaxkd.models.texture import kernel, on_sphere

RIDGE = 0.01
_GUESS_RIDGE = 0.5  # so a guessed label counts for a fiftieth of a true one
_ROUNDS = 8
_NEIGHBOURS = 6  # counting the tile itself
_OWN_SAY = 0.3
_GUESS_SHARPNESS = 8
_MOST_WEIGHT = 3
_CHUNK = 2048


class Head(NamedTuple):
    centre: np.ndarray
    gain: np.ndarray
    landmarks: np.ndarray
    votes: np.ndarray

    def scores(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        points = (on_sphere(np, features[part], self.centre, self.gain) for part in in_batches(rows, _CHUNK))
        return np.concatenate([kernel(np, each, self.landmarks) @ self.votes for each in points])


def scaling(features: np.ndarray, widths: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """A centre and gains that give each backbone an equal say, shared equally among its vectors."""
    spread, gains, start = features.std(0), [], 0
    for backbone in widths:
        for width in backbone:
            own = spread[start : start + width]
            gain = 1 / (own + 0.3 * own.mean() + 1e-9)  # damped, or a nearly constant feature would be all noise
            gains.append(gain / np.sqrt(len(backbone) * np.sum((gain * own) ** 2) + 1e-9))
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
) -> Head:
    """`labelled` and `pool` are rows of `features`, and `targets` the labelled rows' one-hot classes.

    Every row is a landmark while they fit, with the pool taking what room the labels leave. `effects` are
    from `slide_effects`.
    """
    targets = (targets - 1 / targets.shape[1]).astype(np.float32)
    effects = sparse.csr_array((len(labelled), 0), dtype=np.float32) if effects is None else effects
    chosen = _spread_over_classes(targets.argmax(1))[:most_landmarks]
    centre, gain = scaling(features[labelled[chosen]], widths)
    if len(labelled) > most_landmarks:
        landmarks = on_sphere(np, features[labelled[chosen]], centre, gain)
        head = Head(centre, gain, landmarks, np.zeros(0))
        return head._replace(votes=_through_landmarks(head, features, labelled, targets, effects))
    landmarks = on_sphere(np, features[np.append(labelled, pool)[:most_landmarks]], centre, gain)
    return Head(
        centre,
        gain,
        landmarks,
        _self_trained(kernel(np, landmarks, landmarks), targets, (effects @ effects.T).toarray()),
    )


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
    votes = _ridge(gram[:known, :known], ridges[:known], targets, shared)
    if len(gram) == known:
        return votes
    count = min(_NEIGHBOURS, len(gram) - 1)
    order = np.argpartition(-gram, count, axis=1)[:, : count + 1]
    reach, neighbours = np.take_along_axis(gram, order, 1).min(1), order[known:, :count]
    mutual = (np.take_along_axis(gram[known:], neighbours, 1) >= reach[neighbours] - 1e-6)[..., None]
    for _ in range(_ROUNDS):
        scores = gram[:, : len(votes)] @ votes
        heard = (scores[neighbours] * mutual).sum(1) / np.maximum(mutual.sum(1), 1)
        guesses = special.softmax(_GUESS_SHARPNESS * (_OWN_SAY * scores[known:] + (1 - _OWN_SAY) * heard), 1)
        ridges[known:] = _GUESS_RIDGE / (guesses @ np.minimum(1 / classes / guesses.mean(0), _MOST_WEIGHT))
        votes = _ridge(gram, ridges, np.vstack([targets, guesses - 1 / classes], dtype=np.float32), shared)
    return votes


def _through_landmarks(
    head: Head, features: np.ndarray, rows: np.ndarray, targets: np.ndarray, effects: sparse.csr_array
) -> np.ndarray:
    """The same regression on every row, with votes for the landmarks alone (Nyström's method): linear in the rows."""
    normal = RIDGE * linalg.block_diag(kernel(np, head.landmarks, head.landmarks), np.eye(effects.shape[1]))
    pull = np.zeros((len(normal), targets.shape[1]))
    for part in in_batches(np.arange(len(rows)), _CHUNK):
        points = on_sphere(np, features[rows[part]], head.centre, head.gain)
        near = np.hstack([kernel(np, points, head.landmarks), effects[part].toarray()], dtype=np.float64)
        normal += near.T @ near
        pull += near.T @ targets[part]
    return _ridge(normal, np.full(len(normal), 1e-5), pull)[: len(head.landmarks)].astype(np.float32)
