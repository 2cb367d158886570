"""Which tiles are most worth labelling."""

import warnings

import numpy as np
from scipy import linalg
from scipy.cluster import vq

from jaxkd.fewshot.head import scaling, solve

_COMPONENTS = 64
_SPARE = 128  # doubtful tiles to pick varied ones from, beyond twice as many as are wanted


def choose_tiles(
    features: np.ndarray, widths: list[list[int]], labels: np.ndarray, count: int, most_landmarks: int, seed: int
) -> np.ndarray:
    """Rows whose label is -1: typical ones at first, and once two classes are known, varied doubtful ones."""
    labelled, candidates = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    if len(set(labels[labelled])) > 1:
        targets = np.eye(labels.max() + 1)[labels[labelled]]
        head = solve(features, widths, labelled, targets, candidates[:0], most_landmarks)
        second, best = np.sort(head.scores(features, candidates), 1)[:, -2:].T
        candidates = candidates[np.argsort(best - second, kind="stable")[: 2 * count + _SPARE]]
    # Not on the sphere, which would spread out a class that fills the pool and so lies at its centre.
    points = features[candidates] * scaling(features, widths)[1]
    return candidates[_typical(points, count, np.random.default_rng(seed))]


def _typical(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The point nearest each of `count` cluster centres, and never one twice."""
    points = points - points.mean(0)
    basis = random.standard_normal((len(points), _COMPONENTS), np.float32)
    for _ in range(3):  # a few rounds of subspace iteration come near enough to the principal components
        basis = linalg.qr(points @ (points.T @ basis), mode="economic")[0]
    reduced = points @ linalg.qr(points.T @ basis, mode="economic")[0]
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, whose centres still get a point below
        tries = [vq.kmeans2(reduced, count, 20, minit="++", seed=random)[0] for _ in range(min(8, 1 + 200 // count))]
    centres = min(tries, key=lambda each: np.sum(vq.vq(reduced, each)[1] ** 2))
    chosen: list[int] = []
    for centre in centres:
        distances = np.sum((reduced - centre) ** 2, 1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen)
