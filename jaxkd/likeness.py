"""How tiles compare in a model's own features: with its training tiles, and with each other."""

import functools
from typing import NamedTuple

import numpy as np

MOST_KNOWN = 256  # training tiles that a model keeps the features of
_USUAL = 0.995  # of those, the share that are not strange to each other
SKETCH = 256
_NEIGHBOURS, _OWN_SAY, _ROUNDS = 6, 0.2, 5


class Known(NamedTuple):
    """A sample of the training tiles' features, standardised."""

    centre: np.ndarray
    gain: np.ndarray
    points: np.ndarray
    reach: np.ndarray  # the usual distance to the nearest, and the usual angle

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Known":
        centre, spread = vectors.mean(0), vectors.std(0)
        gain = 1 / (spread + 0.3 * spread.mean() + 1e-9)
        points = (vectors - centre) * gain
        apart = _apart(points, points) + np.diag(np.full(len(points), np.inf))
        return cls(centre, gain, points, np.quantile(apart.min(2), _USUAL, 1).astype(np.float32))

    def is_strange(self, vectors: np.ndarray) -> np.ndarray:
        """Further from every known tile than those are from each other, in distance or in direction."""
        return (_apart((vectors - self.centre) * self.gain, self.points).min(2) > self.reach[:, None]).any(0)

    def sketch(self, vectors: np.ndarray) -> np.ndarray:
        """Short unit vectors with about the same angles, so that a whole slide's fit in memory."""
        short = ((vectors - self.centre) * self.gain) @ _projection(vectors.shape[1])
        return short / (np.linalg.norm(short, axis=1, keepdims=True) + 1e-9)


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Not by BLAS, whose threads would then spin against the model's.
    products, own, other = np.einsum("ik,jk->ij", a, b), (a**2).sum(1)[:, None], (b**2).sum(1)
    return np.stack([own + other - 2 * products, 1 - products / np.sqrt(own * other + 1e-9)])


@functools.cache
def _projection(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((width, SKETCH), np.float32)


def adapted(probabilities: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """One slide's probabilities, each shared with the tiles that are most like it, where the likeness is mutual."""
    count, own = min(_NEIGHBOURS, len(sketches)), np.arange(len(sketches))
    parts = np.array_split(sketches, 1 + len(sketches) ** 2 // 20_000_000)
    nearest = np.vstack([np.argpartition(part @ sketches.T, -count, 1)[:, -count:].copy() for part in parts])
    nearest = np.column_stack([own, nearest])
    mutual = (nearest[nearest] == own[:, None, None]).any(2) & ((nearest != own[:, None]) | (np.arange(count + 1) == 0))
    shared = probabilities
    for _ in range(_ROUNDS):
        heard = (shared[nearest] * mutual[..., None]).sum(1) / mutual.sum(1, keepdims=True)
        shared = _OWN_SAY * probabilities + (1 - _OWN_SAY) * heard
    return shared.astype(np.float32)
