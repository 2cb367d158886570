"""Telling bare glass from tissue by the pixels alone, since a model has seen only a few slides' glass."""

from collections.abc import Sequence
from typing import Any

import numpy as np

NO_CLASS = -1  # blank tiles are glass, and the model has no class for that
_DARKER, _STAINED, _LEAST_SHARE = 10, 30, 0.03
_CERTAINTY = 0.98


def holds_tissue(xp: Any, samples: Any) -> Any:
    """For (..., pixels, 3) float samples at about 4 µm/px. Glass of any brightness is even, and nearly grey."""
    red, green, blue = (samples[..., channel] for channel in range(3))
    place = int(0.9 * (green.shape[-1] - 1))
    brightest = xp.sort(green, -1)[..., place : place + 1]
    stained = xp.maximum(red, blue) - green > _STAINED  # every usual stain absorbs green
    return ((green < brightest - _DARKER) | stained).astype(xp.float32).mean(-1) >= _LEAST_SHARE


def is_blank(xp: Any, tiles: Any) -> Any:
    """For a batch of tiles. `xp` is numpy, or jax.numpy in an export."""
    count, height, width, _ = tiles.shape
    step = max(1, min(8, height // 8, width // 8))
    rows, columns = height // step, width // step
    bands = tiles[:, : rows * step, : columns * step].reshape(count, rows, step, -1).astype(xp.float32).sum(2)
    samples = bands.reshape(count, -1, step, 3).sum(2) / step**2
    return ~holds_tissue(xp, samples)


def overrule(xp: Any, probabilities: Any, blank: Any, glass: int | None) -> Any:
    """Gives blank tiles to the class `glass`, if there is one."""
    if glass in (None, NO_CLASS):
        return probabilities
    certain = _CERTAINTY * np.eye(probabilities.shape[1], dtype=np.float32)[glass]
    return xp.where(blank[:, None], certain + (1 - _CERTAINTY) * probabilities, probabilities)


def glass_class(blank: Sequence[np.ndarray]) -> int | None:
    """From each class's tiles, as bools: the one class of blank tiles, or `NO_CLASS`.

    None where several classes are mostly blank, so that the test does not suit these tiles.
    """
    shares = [each.mean() if each.sum() > 1 else 0 for each in blank]  # a lone one may be the inside of a fat cell
    *_, second, most = sorted(shares)
    # Nearly half of a glass class may be specks and edges.
    if (most >= 0.6 and second <= 0.34) or (most >= 0.4 and second <= 0.1):
        return int(np.argmax(shares))
    return None if second > 0.5 else NO_CLASS
