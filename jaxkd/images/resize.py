"""The one resize: an antialiased triangle filter (Pillow's BILINEAR), as a matrix for each axis."""

import functools
from types import ModuleType
from typing import Any

import numpy as np

Size = tuple[int, int]  # height, width


def scaled(size: Size, longer_side: int) -> Size:
    """`size` in the same shape, with its longer side set."""
    height, width = (max(1, round(side * longer_side / max(size))) for side in size)
    return height, width


def filter_matrix(xp: ModuleType, source: int, target: int, start: Any, extent: Any) -> Any:
    """(target, source) weights that spread `extent` source pixels, from `start` on, over `target` pixels."""
    step = extent / target
    centres = start + (xp.arange(target) + 0.5) * step
    distance = xp.abs(xp.arange(source) + 0.5 - centres[:, None])
    weights = xp.maximum(0, 1 - distance / xp.maximum(step, 1))
    return (weights / weights.sum(1, keepdims=True)).astype(xp.float32)


def whole_matrix(source: int, target: int) -> np.ndarray:
    return filter_matrix(np, source, target, 0, source)


@functools.lru_cache(maxsize=64)
def _sparse(source: int, target: int) -> Any:
    import scipy.sparse  # slow to import, and most tiles never need it

    return scipy.sparse.csr_array(whole_matrix(source, target))


def to_levels(xp: ModuleType, values: Any) -> Any:
    """Rounds a resized image. Exact halves are common, and would go either way by each runtime's rounding errors."""
    return xp.round(values + 2**-12)


def poses(tile: np.ndarray) -> list[np.ndarray]:
    """A tile's flips, and its quarter turns if it is square. The first is the tile itself."""
    flips = [tile, tile[::-1], tile[:, ::-1], tile[::-1, ::-1]]
    return flips + [each.swapaxes(0, 1) for each in flips] if tile.shape[0] == tile.shape[1] else flips


def conform(pixels: np.ndarray, size: Size) -> np.ndarray:
    """One image of any size to uint8 at `size`, on the host, where a new size costs no compilation.

    Tissue is not squashed: an image is turned on its side and mirrored at its edge to get the shape.
    """
    if (pixels.shape[0] - pixels.shape[1]) * (size[0] - size[1]) < 0:
        pixels = np.rot90(pixels)
    if pixels.shape[:2] == size:
        return pixels
    scale = max(have / want for have, want in zip(pixels.shape, size, strict=False))
    missing = [want * scale - have for have, want in zip(pixels.shape, size, strict=False)]
    if max(missing) > max(scale, 1):  # more than the rounding of `size` explains
        pixels = np.pad(pixels, [*((0, round(gap)) for gap in missing), (0, 0)], mode="symmetric")
    values = pixels.astype(np.float32)
    for side in size:
        filtered = _sparse(len(values), side) @ values.reshape(len(values), -1)
        values = filtered.reshape(side, -1, 3).swapaxes(0, 1)
    return to_levels(np, values).astype(np.uint8)
