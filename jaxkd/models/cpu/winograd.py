"""3×3 convolution at stride 1 by Winograd's minimal filtering (Lavin and Gray, 2016), in float32.

A block of m×m outputs costs (m+2)² multiplications instead of 9m², and all of it is matrix products.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as held

from jaxkd.models.cpu.dense import transposed_product


@functools.cache
def _transforms(block: int) -> tuple[np.ndarray, ...]:
    """The output, kernel and input transforms: evaluation at a few points and infinity, and its inverse."""
    points = np.array([0, 1, -1, 2, -0.5][: block + 1])

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    one_axis = evaluate(block).T, evaluate(3), np.linalg.inv(evaluate(block + 2)).T
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in one_axis)


def _block(x: Array) -> int:
    """The block size that needs fewest multiplications, counting what overhangs the edge."""
    _, height, width, _ = x.shape
    return min((2, 3, 4), key=lambda m: -(-height // m) * -(-width // m) * (m + 2) ** 2)


def _windows(x: Array, groups: int, block: int, margin: int) -> Array:
    """Each block with its margin, as (position in the window, group × block × channel)."""
    batch, height, width, channels = x.shape
    rows, columns, side = -(-height // block), -(-width // block), block + 2 * margin
    below, beside = rows * block - height + margin, columns * block - width + margin
    padded = jnp.pad(x, ((0, 0), (margin, below), (margin, beside), (0, 0)))
    i, j, g, n, r, c = jnp.ix_(*map(jnp.arange, (side, side, groups, batch, rows, columns)))
    index = ((n * padded.shape[1] + r * block + i) * padded.shape[2] + c * block + j) * groups + g
    by_pixel = held(held(padded).reshape(-1, channels // groups))
    return held(jnp.take(by_pixel, held(index.ravel()), axis=0, mode="clip")).reshape(side * side, -1)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    batch, height, width, _ = x.shape
    _, _, groups, inputs, outputs = kernel.shape
    block = _block(x)
    to_output, from_kernel, from_input = _transforms(block)
    spectra = (from_input @ _windows(x, groups, block, 1)).reshape(len(from_input) * groups, -1, inputs)
    products = spectra @ (from_kernel @ kernel.reshape(9, -1)).reshape(-1, inputs, outputs)
    blocks = (to_output @ products.reshape(len(from_input), -1)).reshape(-1, outputs)
    rows, columns = -(-height // block), -(-width // block)
    n, r, c, g = jnp.ix_(*map(jnp.arange, (batch, height, width, groups)))
    index = ((((r % block * block + c % block) * groups + g) * batch + n) * rows + r // block) * columns
    y = jnp.take(held(blocks), held((index + c // block).ravel()), axis=0, mode="clip")
    return held(y).reshape(batch, height, width, -1), (spectra, kernel)


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    (spectra, kernel), grad = saved, held(grad)
    _, _, groups, _, outputs = kernel.shape
    block = _block(grad)
    to_output, from_kernel, _ = _transforms(block)
    to_products = (to_output.T @ _windows(grad, groups, block, 0)).reshape(len(spectra), -1, outputs)
    to_kernel = from_kernel.T @ transposed_product(spectra, to_products).reshape(len(from_kernel), -1)
    # Another convolution, because the transpose of a gather is a slow scatter.
    return convolve(grad, held(kernel[::-1, ::-1].mT)), to_kernel.reshape(kernel.shape)


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """NHWC `x`, padded by one, with a kernel from `merge_groups`."""
    return _forward(x, kernel)[0]


convolve.defvjp(_forward, _backward)
