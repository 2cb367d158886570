"""`--adapt`: a slide's probabilities, smoothed over nearest neighbours in the model's features."""

import functools

import numpy as np

SKETCH = 256
_NEIGHBOURS, _OWN_WEIGHT, _ROUNDS = 6, 0.2, 5


def sketched(vectors: np.ndarray) -> np.ndarray:
    """Short unit vectors with about the same angles, so that a whole slide's fit in memory."""
    short = vectors @ _projection(vectors.shape[1])
    return short / (np.linalg.norm(short, axis=1, keepdims=True) + 1e-9)


@functools.cache
def _projection(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((width, SKETCH), np.float32)


def adapted(probabilities: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """One slide's probabilities, each averaged with those of its mutual nearest neighbours."""
    count, own = min(_NEIGHBOURS, len(sketches)), np.arange(len(sketches))
    parts = np.array_split(sketches, 1 + len(sketches) ** 2 // 20_000_000)
    nearest = np.vstack([np.argpartition(part @ sketches.T, -count, 1)[:, -count:].copy() for part in parts])
    nearest = np.column_stack([own, nearest])
    mutual = (nearest[nearest] == own[:, None, None]).any(2) & ((nearest != own[:, None]) | (np.arange(count + 1) == 0))
    shared = probabilities
    for _ in range(_ROUNDS):
        neighbours = (shared[nearest] * mutual[..., None]).sum(1) / mutual.sum(1, keepdims=True)
        shared = _OWN_WEIGHT * probabilities + (1 - _OWN_WEIGHT) * neighbours
    return shared.astype(np.float32)
