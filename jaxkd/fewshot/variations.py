"""Turned and restained copies of a labelled tile, which the head learns from as well."""

import numpy as np

# Ruifrok and Johnston's optical densities of haematoxylin and eosin, and the direction that is neither.
_H_AND_E = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_STAINS = np.vstack([_H_AND_E, np.cross(*_H_AND_E)])


def vary(tile: np.ndarray, digest: str, number: int) -> np.ndarray:
    """Copy `number` of a tile; 0 is the tile itself. It depends on the pixels alone, so that it can be cached."""
    if not number:
        return tile
    random = np.random.default_rng([int(digest, 16), number])
    pose = (5, 3, 6, 1, 2, 7, 4)[(number - 1) % 7]
    if pose & 4 and tile.shape[0] == tile.shape[1]:
        tile = tile.swapaxes(0, 1)
    tile = tile[:: -1 if pose & 1 else 1, :: -1 if pose & 2 else 1]
    gains = np.exp(np.append(random.uniform(-0.2, 0.2, 2), 0) + random.uniform(-0.35, 0.35))
    shift = random.uniform(-0.04, 0.04, 2) @ _H_AND_E
    density = -np.log(np.maximum(tile, 1) / 255) @ (np.linalg.inv(_STAINS) * gains @ _STAINS) + shift
    return np.rint(np.minimum(255 * np.exp(-density), 255)).astype(np.uint8)
