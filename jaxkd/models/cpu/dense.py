"""Convolutions that mix channels, as matrix products."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.lax import optimization_barrier as held

from jaxkd.models.cpu.shifts import pad, unshift

_NARROWEST_PRODUCT = 32  # channels; narrower products leave the vector units idle


def merge_groups(kernel: Array, channels: int) -> Array:
    """The same kernel as (size, size, groups, in, out), with narrow groups joined block-diagonally."""
    size, _, per_group, outputs = kernel.shape
    groups = channels // per_group
    joined = math.gcd(groups, max(1, _NARROWEST_PRODUCT // per_group))
    blocks = kernel.reshape(size, size, per_group, groups // joined, joined, outputs // groups)
    blocks = blocks.transpose(0, 1, 3, 2, 4, 5)[:, :, :, None]
    if joined > 1:
        blocks = blocks * np.eye(joined, dtype=np.float32)[:, None, :, None]
    return blocks.reshape(size, size, groups // joined, joined * per_group, -1)


def _take_runs(x: Array, starts: Array, length: int) -> Array:
    """From flattened `x`, the `length` values at each of `starts`."""
    dimensions = lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))
    return held(lax.gather(held(held(x).ravel()), held(starts.reshape(-1, 1)), dimensions, (length,), mode="clip"))


def transposed_product(a: Array, b: Array) -> Array:
    """aᵀb over the last two axes. Left to itself, XLA picks a slower routine than transposing first."""
    if a.ndim == 2 and min(a.shape[-1], b.shape[-1]) < 128:
        return a.mT @ b
    if a.shape[-1] <= b.shape[-1]:
        return held(a.mT) @ b
    return held(held(b.mT) @ a).mT


@jax.custom_vjp
def _product(a: Array, b: Array) -> Array:
    return a @ b


_product.defvjp(
    lambda a, b: (a @ b, (a, b)), lambda saved, grad: (grad @ saved[1].mT, transposed_product(saved[0], grad))
)


def pointwise(x: Array, matrix: Array, stride: int) -> Array:
    if stride > 1:
        x = held(lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1)))
    return _product(x.reshape(-1, x.shape[-1]), matrix).reshape(*x.shape[:-1], -1)


def _patches_forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array, Array]]:
    size, _, groups, inputs, outputs = kernel.shape
    batch, height, width, _ = x.shape
    rows, columns = -(-height // stride), -(-width // stride)
    padded = pad(x, size // 2).reshape(batch, height + size - 1, -1, groups, inputs).transpose(3, 0, 1, 2, 4)
    n, r, c, i = jnp.ix_(*map(jnp.arange, (groups * batch, rows, columns, size)))
    starts = ((n * padded.shape[2] + r * stride + i) * padded.shape[3] + c * stride) * inputs
    patches = _take_runs(padded, starts, size * inputs).reshape(groups, batch * rows * columns, -1)
    y = patches @ kernel.transpose(2, 0, 1, 3, 4).reshape(groups, -1, outputs)
    return held(y.swapaxes(0, 1)).reshape(batch, rows, columns, -1), (x, patches, kernel)


def _patches_backward(stride: int, saved: tuple[Array, Array, Array], grad: Array) -> tuple[Array, Array]:
    x, patches, kernel = saved
    size, _, groups, inputs, outputs = kernel.shape
    by_group = held(held(grad.reshape(-1, groups, outputs)).swapaxes(0, 1))
    to_kernel = transposed_product(patches, by_group).reshape(groups, size, size, inputs, outputs)
    taps = kernel.reshape(size * size, groups, inputs, outputs)

    def through(index: int) -> Array:
        return held(held((by_group @ taps[index].mT).swapaxes(0, 1)).reshape(*grad.shape[:3], -1))

    to_input = unshift(lambda index, moved: moved(through(index)), size, stride, x.shape)
    return to_input, to_kernel.transpose(1, 2, 0, 3, 4)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_patches(x: Array, kernel: Array, stride: int) -> Array:
    """Any convolution, with a kernel from `merge_groups`, as one product with the unfolded windows."""
    return _patches_forward(x, kernel, stride)[0]


by_patches.defvjp(_patches_forward, _patches_backward)
