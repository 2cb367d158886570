"""Stain normalisation: Vahadane et al. (2016), and Macenko et al. (2009) as the quick alternative.

An estimate is a (3, 4) array. The rows for haematoxylin and eosin hold the stain's unit vector of optical
density, then the 99th percentile of its concentration; the third holds the colour of bare glass. A tile
with too little stain gets zeros.
There is no randomness and no test of convergence, so the same steps can be exported.
"""

import functools
import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxkd.images.decode import digest
from jaxkd.images.preprocessing import Stain
from jaxkd.support import cache
from jaxkd.support.errors import Refusal

SPARSITY = 0.02  # the usual 0.1 pulls the two vectors together by several degrees
SAMPLE = 4096  # pixels, on a grid, that an estimate is made from
_ROUNDS = 60
_LEAST_STAINED = 0.03  # of the pixels
_LEAST_ANGLE = math.radians(5)  # stains closer than this are one stain
_MOST_GAIN = 2.0  # or a tile with no nuclei would have its faintest noise turned into them


def density(pixels: Array, white: Array) -> Array:
    return -jnp.log(jnp.maximum(pixels.astype(jnp.float32), 1) / white)


def _unit(vector: Array) -> Array:
    return vector / jnp.sqrt(jnp.sum(vector**2, -1, keepdims=True) + 1e-20)


def _quantiles(values: Array, among: Array, *levels: float) -> list[Array]:
    ranked = jnp.sort(jnp.where(among, values, 1e6))
    last, places = among.sum(dtype=jnp.float32) - 1, np.arange(len(values), dtype=np.float32)
    return [jnp.sum(ranked * jnp.maximum(0, 1 - jnp.abs(places - level * last))) for level in levels]


def _white(pixels: Array) -> Array:
    """The colour of the tile's bare glass, if it shows any. A dim or tinted lamp would pass for a stain."""
    glass = (pixels.min(1) > 170) & (pixels.max(1) - pixels.min(1) < 30)
    brightest = jnp.stack([_quantiles(channel, glass, 0.9)[0] for channel in pixels.T])
    return jnp.where(glass.mean(dtype=jnp.float32) > 0.005, brightest, 255)


def _macenko(densities: Array, stained: Array) -> Array:
    """The two extreme directions in the plane that the densities lie nearest to."""

    def leading(scatter: Array) -> Array:
        for _ in range(8):  # the 256th power leaves the first eigenvector alone in every row
            scatter /= scatter[0, 0] + scatter[1, 1] + scatter[2, 2] + 1e-20
            scatter @= scatter
        return _unit(jnp.array([1.0, 0.3, -0.1]) @ scatter)

    first = leading(densities.T @ densities)
    rest = densities - jnp.outer(densities @ first, first)
    second = leading(rest.T @ rest)
    slopes = densities @ second / jnp.maximum(densities @ first, 1e-6)
    return _unit(
        jnp.maximum(jnp.stack([first + slope * second for slope in _quantiles(slopes, stained, 0.01, 0.99)]), 0)
    )


def _sparse_code(densities: Array, stains: Array) -> Array:
    """The exact non-negative lasso for two unit vectors: both stains if both come out positive, else the better."""
    overlap = stains[0] @ stains[1]
    a, b = stains @ densities.T - SPARSITY
    determinant = jnp.maximum(1 - overlap**2, 1e-6)
    first, second = (a - overlap * b) / determinant, (b - overlap * a) / determinant
    both = (first > 0) & (second > 0)
    alone = jnp.maximum(jnp.stack([a * (a >= b), b * (a < b)]), 0)
    return jnp.where(both, jnp.stack([first, second]), alone)


def _vahadane(densities: Array, stained: Array) -> Array:
    """Sparse non-negative factorisation, by alternating exact steps from Macenko's estimate."""

    def improve(stains: Array, _: None) -> tuple[Array, None]:
        codes = _sparse_code(densities, stains)
        pull, shared = codes @ densities, codes[0] @ codes[1]
        # The last terms leave a stain that no pixel uses where it is.
        first = _unit(jnp.maximum(pull[0] - shared * stains[1], 0) + 1e-6 * stains[0])
        second = _unit(jnp.maximum(pull[1] - shared * first, 0) + 1e-6 * stains[1])
        return jnp.stack([first, second]), None

    return jax.lax.scan(improve, _macenko(densities, stained), length=_ROUNDS)[0]


def _unmixing(stains: Array) -> Array:
    """(3, 2): from densities to least-squares concentrations."""
    overlap = stains[0] @ stains[1]
    return (stains - overlap * jnp.stack([stains[1], stains[0]])).T / jnp.maximum(1 - overlap**2, 1e-6)


@functools.partial(jax.jit, static_argnames="method")
@jax.default_matmul_precision("highest")
def estimate(tile: Array, method: str) -> Array:
    step = max(1, math.isqrt(tile.shape[0] * tile.shape[1] // SAMPLE))
    pixels = jax.lax.slice(tile, (0, 0, 0), tile.shape, (step, step, 1)).reshape(-1, 3).astype(jnp.float32)
    white = _white(pixels)
    densities = density(pixels, white)
    most, least = densities.max(1), densities.min(1)
    stained = (most > 0.2) & (most - least > 0.08) & (pixels.min(1) > 4)  # not glass, grey or clipped
    densities *= stained[:, None]
    stains = {"vahadane": _vahadane, "macenko": _macenko}[method](densities, stained)
    # Haematoxylin is the one that absorbs more red.
    stains = jnp.where(stains[0, 0] >= stains[1, 0], stains, jnp.stack([stains[1], stains[0]]))
    strongest = jnp.stack([_quantiles(each, stained, 0.99)[0] for each in _unmixing(stains).T @ densities.T])
    found = jnp.concatenate([stains, jnp.maximum(strongest, 1e-3)[:, None]], 1)
    two_stains = stains[0] @ stains[1] < math.cos(_LEAST_ANGLE)
    usable = two_stains & (stained.mean(dtype=jnp.float32) >= _LEAST_STAINED)
    return jnp.where(usable, jnp.concatenate([found, jnp.append(white, 0)[None]]), 0)


@jax.jit
@jax.default_matmul_precision("highest")
def recolour(tile: Array, source: Array, target: Array) -> Array:
    """Swaps `source`'s stains for `target`'s. What neither stain explains, such as blood, is kept."""
    stains = source[:2, :3]
    gain = jnp.clip(target[:2, 3:] / jnp.maximum(source[:2, 3:], 1e-3), 1 / _MOST_GAIN, _MOST_GAIN)
    change = np.eye(3, dtype=np.float32) + _unmixing(stains) @ (gain * target[:2, :3] - stains)
    densities = density(tile, jnp.maximum(source[2, :3], 1)) @ change
    restained = jnp.round(jnp.minimum(target[2, :3] * jnp.exp(-densities), 255))
    return jnp.where(source[0, 3] > 0, restained, tile.astype(jnp.float32)).astype(jnp.uint8)


def fit(method: str, batches: Iterable[np.ndarray]) -> Stain:
    """The target is the most typical of these tiles."""
    estimates = np.stack([_cached_estimate(tile, method) for batch in batches for tile in batch])
    estimates = estimates[estimates[:, 0, 3] > 0]
    if not len(estimates):
        raise Refusal("No tile has two stains to take as the target. Set data.stain_target, or data.stain=none.")
    spread = np.abs(estimates - np.median(estimates, 0))
    return Stain(method, estimates[(spread / (spread.mean(0) + 1e-6)).sum((1, 2)).argmin()].tolist())


def normalise(stain: Stain, tile: Array | np.ndarray) -> Array:
    return recolour(tile, estimate(tile, stain.method), np.array(stain.target, np.float32))


def normalise_cached(stain: Stain, tiles: np.ndarray) -> np.ndarray:
    """The same for a batch, with the estimates kept on disk for later epochs and runs."""
    target = np.array(stain.target, np.float32)
    return np.stack([recolour(tile, _cached_estimate(tile, stain.method), target) for tile in tiles])


def _cached_estimate(tile: np.ndarray, method: str) -> np.ndarray:
    key = cache.key_of("stain", 1, method, digest(tile))
    return np.frombuffer(cache.remembered(key, lambda: estimate(tile, method).tobytes()), np.float32).reshape(3, 4)
