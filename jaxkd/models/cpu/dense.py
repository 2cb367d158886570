"""Convolutions that mix channels, as matrix products."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.lax import optimization_barrier as held

from jaxkd.models.cpu.shifts import pad, weave

_NARROWEST_PRODUCT = 16  # channels; narrower products leave the vector units idle


def merge_groups(kernel: Array, channels: int) -> Array:
    """The same kernel as (size, size, groups, in, out), with narrow groups joined block-diagonally."""
    size, _, per_group, outputs = kernel.shape
    groups = channels // per_group
    joined = math.gcd(groups, max(1, _NARROWEST_PRODUCT // per_group))
    blocks = kernel.reshape(size * size, per_group, groups // joined, -1).swapaxes(1, 2)
    if joined > 1:
        own = np.eye(joined, dtype=np.float32).repeat(outputs // groups, 1)
        blocks = jnp.concatenate([held(blocks) * mask for mask in own], 2)
    return blocks.reshape(size, size, groups // joined, joined * per_group, -1)


def _take_runs(x: Array, starts: Array, length: int) -> Array:
    """From flattened `x`, the `length` values at each of `starts`."""
    dimensions = lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))
    return held(lax.gather(held(held(x).ravel()), held(starts.reshape(-1, 1)), dimensions, (length,), mode="clip"))


def transposed_product(a: Array, b: Array) -> Array:
    """aᵀb over the last two axes. Left to itself, XLA picks a slower routine than transposing first."""
    if a.shape[-1] > b.shape[-1]:
        return held(transposed_product(b, a)).mT
    return a.mT @ b if a.ndim == 2 and a.shape[-1] < 128 else held(held(a).mT) @ b


@jax.custom_vjp
def scatter(a: Array) -> Array:
    return transposed_product(a, a)


scatter.defvjp(lambda a: (scatter(a), a), lambda a, grad: (a @ (grad + grad.T),))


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


def _unfold(padded: Array, groups: int, window: tuple[int, int], counts: tuple[int, ...], stride: int) -> Array:
    """(groups, windows, values): `counts` windows down and across each map, from its top left corner."""
    batch, height, width, channels = padded.shape
    run = window[1] if groups == 1 else 1  # a whole row of a window lies together, unless other groups come between
    g, n, r, c, i, j = jnp.ix_(*map(jnp.arange, (groups, batch, *counts, window[0], window[1] // run)))
    starts = ((n * height + r * stride + i) * width + c * stride + j) * channels + g * (channels // groups)
    return _take_runs(padded, starts, run * channels // groups).reshape(groups, batch * math.prod(counts), -1)


def _times_taps(patches: Array, kernel: Array) -> Array:
    """(windows, channels), for a kernel of (rows, columns, groups, in, out)."""
    by_group = patches @ kernel.transpose(2, 0, 1, 3, 4).reshape(len(patches), -1, kernel.shape[-1])
    return held(by_group.swapaxes(0, 1)).reshape(patches.shape[1], -1)


def _patches_forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array, Array]]:
    size, counts = len(kernel), (-(-x.shape[1] // stride), -(-x.shape[2] // stride))
    patches = _unfold(pad(x, size // 2), kernel.shape[2], (size, size), counts, stride)
    return _times_taps(patches, kernel).reshape(len(x), *counts, -1), (x, patches, kernel)


def _patches_backward(stride: int, saved: tuple[Array, Array, Array], grad: Array) -> tuple[Array, Array]:
    x, patches, kernel = saved
    size, _, groups, inputs, outputs = kernel.shape
    by_group = held(held(grad.reshape(-1, groups, outputs)).swapaxes(0, 1))
    to_kernel = transposed_product(patches, by_group) if groups > 1 else transposed_product(patches[0], by_group[0])

    def phase(rows: range, columns: range, down: int, right: int) -> Array:
        edges = [(0, 0, 0), (-down, down + len(rows) - 1, 0), (-right, right + len(columns) - 1, 0), (0, 0, 0)]
        reached = _unfold(lax.pad(grad, 0.0, edges), groups, (len(rows), len(columns)), grad.shape[1:3], 1)
        taps = jnp.stack([jnp.stack([kernel[i, j] for j in columns]) for i in rows])
        return _times_taps(reached, held(taps.mT)).reshape(*grad.shape[:3], -1)

    to_kernel = to_kernel.reshape(groups, size, size, inputs, outputs).transpose(1, 2, 0, 3, 4)
    return weave(phase, size, stride, x.shape), to_kernel


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def by_patches(x: Array, kernel: Array, stride: int) -> Array:
    """Any convolution, with a kernel from `merge_groups`, as one product with the unfolded windows."""
    return _patches_forward(x, kernel, stride)[0]


by_patches.defvjp(_patches_forward, _patches_backward)
