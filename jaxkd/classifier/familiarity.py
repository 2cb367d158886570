"""Whether a tile is like the training tiles, in a model's own features."""

from typing import NamedTuple

import numpy as np

MOST_KNOWN = 512  # training tiles that a model keeps the features of
_RIDGE, _SHARPNESS = 0.01, 1.5
_WEIGHT_OF_SCORE = 1.5


class Known(NamedTuple):
    """A tile is novel if no mix of training tiles gives its features, and if no class claims it.

    The first is measured against what is usual for its likeliest class, since fat varies more than lymphocytes do.
    """

    centre: np.ndarray
    gain: np.ndarray
    points: np.ndarray  # standardised features of training tiles
    inverse: np.ndarray  # of their damped Gram matrix
    coefficients: np.ndarray  # of a kernel ridge regression onto their classes
    residuals: np.ndarray  # for each class, the usual one
    threshold: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, threshold: float = np.inf) -> "Known":
        centre, spread = features.mean(0), features.std(0)
        gain = 1 / (spread + 0.3 * spread.mean() + 1e-9)
        gain /= np.linalg.norm(gain * spread) + 1e-9
        points, one_hot = (features - centre) * gain, labels[:, None] == np.unique(labels)
        gram, ridge = (points @ points.T).astype(float), _RIDGE * np.eye(len(points))
        inverse = np.linalg.inv(gram + ridge)
        coefficients = np.linalg.solve(
            _kernel(gram, gram.diagonal(), gram.diagonal()) + ridge, one_hot - 1 / one_hot.shape[1]
        )
        residuals = [np.median(1 / inverse.diagonal()[own]) for own in one_hot.T]  # each left out in turn
        return cls(
            *(
                np.array(each, np.float32)
                for each in (centre, gain, points, inverse, coefficients, residuals, threshold)
            )
        )

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) * self.gain

    def novelty(self, features: np.ndarray) -> np.ndarray:
        points = self.standardised(features)
        products, squares = points @ self.points.T, (points**2).sum(1)
        residuals = np.maximum(squares - (products @ self.inverse * products).sum(1), 0) + _RIDGE
        scores = _kernel(products, squares, (self.points**2).sum(1)) @ self.coefficients
        return np.log(residuals / self.residuals[scores.argmax(1)]) - _WEIGHT_OF_SCORE * scores.max(1)

    def is_strange(self, features: np.ndarray) -> np.ndarray:
        return self.novelty(features) > self.threshold


class NearestKnown(NamedTuple):
    """As format 2 stored it: a tile is strange if its nearest neighbour is past a reach, in distance or in angle."""

    centre: np.ndarray
    gain: np.ndarray
    points: np.ndarray
    reach: np.ndarray

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) * self.gain

    def is_strange(self, features: np.ndarray) -> np.ndarray:
        points = self.standardised(features)
        products, own, other = points @ self.points.T, (points**2).sum(1)[:, None], (self.points**2).sum(1)
        apart = np.stack([own + other - 2 * products, 1 - products / np.sqrt(own * other + 1e-9)])
        return (apart.min(2) > self.reach[:, None]).any(0)


def _kernel(products: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (products / np.sqrt(np.outer(own, other) + 1e-12) - 1))
