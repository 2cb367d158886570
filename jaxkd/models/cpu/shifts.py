"""Operations that treat each channel alone, as sums and maxima of shifted copies of a map."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as held

Mover = Callable[[Array], Array]


def pad(x: Array, margin: int, fill: float = 0) -> Array:
    return jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), constant_values=fill)


def _shifts(x: Array, size: int, stride: int, fill: float = 0) -> list[Array]:
    """What each of a window's size² taps sees, row by row."""
    batch, height, width, channels = x.shape
    padded = held(pad(x, size // 2, fill))
    return [
        jax.lax.slice(padded, (0, i, j, 0), (batch, i + height, j + width, channels), (1, stride, stride, 1))
        for i, j in np.ndindex(size, size)
    ]


def _moved(x: Array, down: int, right: int) -> Array:
    """`x` read `down` rows and `right` columns further on, with zeros past its edge."""
    padding = ((0, 0, 0), (-down, down, 0), (-right, right, 0), (0, 0, 0))
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)


def unshift(tap: Callable[[int, Mover], Array], size: int, stride: int, shape: tuple[int, ...]) -> Array:
    """Sums the taps' gradients back onto the input. `tap(index, moved)` applies `moved` to the maps it reads.

    Each of the input's stride² phases hears from its own few taps, so that no zeros are multiplied.
    """
    batch, height, width, channels = shape
    half = size // 2

    def phase(p: int, q: int) -> Array:
        heard = []
        for i, j in np.ndindex(size, size):
            (down, off_row), (right, off_column) = divmod(p + half - i, stride), divmod(q + half - j, stride)
            if not off_row and not off_column:
                heard.append(tap(i * size + j, functools.partial(_moved, down=down, right=right)))
        return functools.reduce(jnp.add, heard)

    rows = [jnp.concatenate([held(phase(p, q)) for q in range(stride)], 3) for p in range(stride)]
    woven = held(jnp.concatenate([held(row) for row in rows], 2))
    return woven.reshape(batch, rows[0].shape[1] * stride, -1, channels)[:, :height, :width]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Array, kernel: Array, stride: int) -> Array:
    taps = kernel.reshape(-1, kernel.shape[-1])
    return held(functools.reduce(jnp.add, map(jnp.multiply, _shifts(x, kernel.shape[0], stride), taps)))


def _depthwise_backward(stride: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    (x, kernel), grad = saved, held(grad)
    size, taps = kernel.shape[0], kernel.reshape(-1, kernel.shape[-1])
    to_input = unshift(lambda index, moved: moved(grad) * taps[index], size, stride, x.shape)
    if stride == 1:  # moving rows on one side and columns on the other makes 2·size copies, not size²
        offsets = range(-(size // 2), size // 2 + 1)
        pairs = [(_moved(x, i, 0), _moved(grad, 0, -j)) for i in offsets for j in offsets]
    else:
        pairs = [(shift, grad) for shift in _shifts(x, size, stride)]
    return to_input, jnp.stack([(a * b).sum((0, 1, 2)) for a, b in pairs]).reshape(kernel.shape)


depthwise.defvjp(lambda x, kernel, stride: (depthwise(x, kernel, stride), (x, kernel)), _depthwise_backward)


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    return held(functools.reduce(jnp.maximum, _shifts(x, 3, 2, -np.inf)))


def _max_pool_forward(x: Array) -> tuple[Array, tuple[Array, Array]]:
    y = max_pool(x)
    winner = jnp.zeros(y.shape, jnp.float32)
    for index, shift in reversed(list(enumerate(_shifts(x, 3, 2, -np.inf)))):  # a tie goes to the first
        winner = jnp.where(shift == y, index, winner)
    return y, (x, held(winner))


def _max_pool_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array]:
    (x, winner), grad = saved, held(grad)
    return (unshift(lambda index, moved: jnp.where(moved(winner) == index, moved(grad), 0), 3, 2, x.shape),)


max_pool.defvjp(_max_pool_forward, _max_pool_backward)
