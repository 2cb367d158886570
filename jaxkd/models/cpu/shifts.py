"""Operations that treat each channel alone, as sums and maxima of shifted copies of a map."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier as held


def pad(x: Array, margin: int, fill: float = 0) -> Array:
    return held(jnp.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), constant_values=fill))


def moved(padded: Array, margin: int, down: int, right: int, stride: int = 1) -> Array:
    """The map inside a `margin`, read `down` rows and `right` columns further on."""
    batch, height, width, channels = padded.shape
    ends = (batch, height - margin + down, width - margin + right, channels)
    return jax.lax.slice(padded, (0, margin + down, margin + right, 0), ends, (1, stride, stride, 1))


def _shifts(padded: Array, size: int, stride: int) -> list[Array]:
    """What each of a window's size² taps sees, row by row."""
    half = size // 2
    return [moved(padded, half, i - half, j - half, stride) for i, j in np.ndindex(size, size)]


def weave(phase: Callable[[range, range, int, int], Array], size: int, stride: int, shape: tuple[int, ...]) -> Array:
    """The gradient of an input, from those of its stride² phases. Each has its own taps, so no zero is multiplied.

    `phase(rows, columns, down, right)` is given its taps. The first reads the output's gradient moved by `down`
    and `right`, and each next one a step further on.
    """
    batch, height, width, channels = shape
    taps = [range((p + size // 2) % stride, size, stride)[::-1] for p in range(stride)]
    reached = [(own, (p + size // 2 - own[0]) // stride) for p, own in enumerate(taps)]
    rows = [jnp.concatenate([held(phase(i, j, down, right)) for j, right in reached], 3) for i, down in reached]
    woven = held(jnp.concatenate([held(row) for row in rows], 2))
    return woven.reshape(batch, rows[0].shape[1] * stride, -1, channels)[:, :height, :width]


def _unshift(tap: Callable[[int, int, int], Array], size: int, stride: int, shape: tuple[int, ...]) -> Array:
    """Sums the taps' gradients back onto the input. `tap(index, down, right)` gives one, moved by that much."""

    def phase(rows: range, columns: range, down: int, right: int) -> Array:
        taps = (tap(i * size + j, a, b) for a, i in enumerate(rows, down) for b, j in enumerate(columns, right))
        return functools.reduce(jnp.add, taps)

    return weave(phase, size, stride, shape)


def _inner_shape(padded: Array, margin: int) -> tuple[int, ...]:
    batch, height, width, channels = padded.shape
    return batch, height - 2 * margin, width - 2 * margin, channels


def _depthwise_forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    size, taps = len(kernel), kernel.reshape(-1, kernel.shape[-1])
    padded = pad(x, size // 2)
    return held(functools.reduce(jnp.add, map(jnp.multiply, _shifts(padded, size, stride), taps))), (padded, kernel)


def _depthwise_backward(stride: int, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    padded, kernel = saved
    size, half = len(kernel), len(kernel) // 2
    wide = pad(grad, half)
    # The kernel as (move down, row's phase, move right, column's phase), with zeros where no tap falls.
    first, last = -(half // stride), (half + stride - 1) // stride
    lead, moves = -half - stride * first + stride - 1, last - first + 1
    edges = (lead, moves * stride - size - lead)
    table = jnp.pad(kernel[::-1, ::-1, 0], (edges, edges, (0, 0))).reshape(moves, stride, moves, stride, -1)
    table = held(table[:, ::-1, :, ::-1])
    reached = (
        moved(wide, half, first + a, first + b)[:, :, None, :, None] * table[a, :, b][:, None]
        for a, b in np.ndindex(moves, moves)
    )
    batch, height, width, channels = _inner_shape(padded, half)
    woven = held(functools.reduce(jnp.add, reached)).reshape(batch, -1, grad.shape[2] * stride, channels)
    to_input = woven[:, :height, :width]

    def add_images(sums: list[Array], pair: tuple[Array, ...]) -> tuple[list[Array], None]:
        own, shifts = moved(held(pair[1]), half, 0, 0), _shifts(held(pair[0]), size, stride)
        parts = [zip(jnp.split(shift, few), jnp.split(own, few), strict=True) for shift in shifts]
        return [sum((a * b for a, b in part), total) for total, part in zip(sums, parts, strict=True)], None

    # A few images at a time, so that each is read from memory once and not once a tap.
    few = next(count for count in (4, 3, 2, 1) if batch % count == 0)
    by_few = tuple(each.reshape(-1, few, *each.shape[1:]) for each in (padded, wide))
    sums, _ = jax.lax.scan(add_images, [jnp.zeros_like(grad[:1])] * size**2, by_few)
    return to_input, jnp.stack([each.sum((0, 1, 2)) for each in sums]).reshape(kernel.shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: Array, kernel: Array, stride: int) -> Array:
    return _depthwise_forward(x, kernel, stride)[0]


depthwise.defvjp(_depthwise_forward, _depthwise_backward)


def _largest(padded: Array) -> Array:
    return held(functools.reduce(jnp.maximum, _shifts(padded, 3, 2)))


@jax.custom_vjp
def max_pool(x: Array) -> Array:
    return _largest(pad(x, 1, -np.inf))


def _max_pool_forward(x: Array) -> tuple[Array, tuple[Array, Array]]:
    padded = pad(x, 1, -np.inf)
    y = _largest(padded)
    winner = jnp.zeros(y.shape, jnp.float32)
    for index, shift in reversed(list(enumerate(_shifts(padded, 3, 2)))):  # a tie goes to the first
        winner = jnp.where(shift == y, index, winner)
    return y, (x, pad(winner, 1))


def _max_pool_backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array]:
    (x, winner), wide = saved, pad(grad, 1)
    return (
        _unshift(lambda index, *by: jnp.where(moved(winner, 1, *by) == index, moved(wide, 1, *by), 0), 3, 2, x.shape),
    )


max_pool.defvjp(_max_pool_forward, _max_pool_backward)
