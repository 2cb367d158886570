"""A tile as another lab might have stained and scanned it. `xp` is numpy, or jax.numpy in a training step."""

from typing import Any

import numpy as np

# Ruifrok and Johnston's optical densities of haematoxylin and eosin, and the direction that is neither.
H_AND_E = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_STAINS = np.vstack([H_AND_E, np.cross(*H_AND_E)])
_UNMIXING = np.linalg.inv(_STAINS).astype(np.float32)
_GLASS = 245
NORMALS, UNIFORMS = 9, 5  # the draws that one restaining takes


def restain(xp: Any, image: Any, normal: Any, uniform: Any) -> Any:
    """Moves each stain's hue and strength, the lamp and the focus. The draws are N(0, 1) and U(−1, 1)."""
    hues = xp.abs(H_AND_E + 0.12 * normal[:6].reshape(2, 3))
    strengths = xp.exp(0.45 * uniform[:2] + 0.55 * uniform[2]) / xp.sqrt((hues**2).sum(1))
    mixing = _UNMIXING @ xp.concatenate([hues * strengths[:, None], _STAINS[2:]]).astype(xp.float32)
    lamp = (_GLASS * xp.exp(0.015 * normal[6:] + 0.045 * uniform[3] - 0.005)).astype(xp.float32)
    image = lamp * xp.exp(xp.log(xp.maximum(image.astype(xp.float32), 1) / _GLASS) @ mixing)
    return xp.clip(image + (0.2 + uniform[4]).astype(xp.float32) * (_blurred(xp, image) - image), 0, 255)


def restained(tile: np.ndarray, digest: str, number: int) -> np.ndarray:
    """Turned too. It depends on the pixels alone, so that its features can be cached."""
    random = np.random.default_rng([int(digest, 16), number, 1])
    draws = random.standard_normal(NORMALS), random.uniform(-1, 1, UNIFORMS)
    return np.rint(restain(np, posed(tile, number), *draws)).astype(np.uint8)


def defocused(tile: np.ndarray) -> np.ndarray:
    """Blurred with a deviation of 1.2 px."""
    return np.rint(_blurred(np, _blurred(np, _blurred(np, tile.astype(np.float32))))).astype(np.uint8)


def posed(tile: np.ndarray, number: int) -> np.ndarray:
    """Flipped or turned, in the `number`th of seven ways."""
    pose = (5, 3, 6, 1, 2, 7, 4)[(number - 1) % 7]
    if pose & 4 and tile.shape[0] == tile.shape[1]:
        tile = tile.swapaxes(0, 1)
    return tile[:: -1 if pose & 1 else 1, :: -1 if pose & 2 else 1]


def _blurred(xp: Any, image: Any) -> Any:
    wide = xp.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    wide = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    return (wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:]) / 16
