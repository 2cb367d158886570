"""Which tiles are most worth labelling."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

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
        second, best = np.sort(head.scores(features[candidates]), 1)[:, -2:].T
        candidates = candidates[np.argsort(best - second, kind="stable")[: 2 * count + _SPARE]]
    # Not on the sphere, which would spread out a class that fills the pool and so lies at its centre.
    points = features[candidates] * scaling(features, widths)[1]
    return candidates[_typical(points, count, seed)]


def _typical(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The point nearest each of `count` cluster centres, and never one twice."""
    if count == len(points):
        return np.arange(count)
    reduced = PCA(min(_COMPONENTS, *points.shape), svd_solver="randomized", random_state=seed).fit_transform(points)
    with warnings.catch_warnings(action="ignore"):  # of copies, whose centres still get a point each below
        centres = KMeans(count, n_init=min(8, 1 + 200 // count), random_state=seed).fit(reduced).cluster_centers_
    chosen: list[int] = []
    for centre in centres:
        distances = np.sum((reduced - centre) ** 2, 1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen)
