"""Convolution, and the only place that knows how each platform computes it quickly.

Accelerators get XLA's own operation. On a CPU its gradients run at a fraction of the rate of a matrix
product (hundreds of times slower when grouped), so for training there every case is rewritten.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkd.models.cpu import dense, shifts, winograd

_portable = contextvars.ContextVar("portable", default=False)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Trace plain convolutions, for a program that will run somewhere else."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def _rewriting() -> bool:
    return jax.default_backend() == "cpu" and not _portable.get()


def compiler_options() -> dict[str, str]:
    """For the training step's `jax.jit`. They change its speed, not its result."""
    if not _rewriting():
        return {}
    return {
        # XLA drops barriers before it fuses, and a gather fused with a reshape is not vectorised.
        "xla_disable_hlo_passes": "cse_barrier_expander",
        # A step has branches to run side by side.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_CONCURRENCY_OPTIMIZED",
    }


def computed_once(x: Array) -> Array:
    """Marks a value with several readers. On a CPU, XLA would redo a whole chain of residual sums for each."""
    return lax.optimization_barrier(x) if _rewriting() else x


def convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """NHWC `x` with an odd HWIO `kernel`, padded by half its size. The groups follow from the shapes."""
    if _rewriting():
        return _rewritten(x, kernel, stride)
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        (stride, stride),
        [(kernel.shape[0] // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def widens_cheaply(x: Array, kernel: Array, stride: int) -> bool:
    """Whether the covariance of a convolution's input costs less than the passes that normalise its output."""
    size, _, inputs, outputs = kernel.shape
    narrow = 2 * inputs <= outputs and inputs**2 <= min(24 * outputs, x.size // 32)
    return _rewriting() and size == stride == 1 and narrow


@functools.partial(jax.jit, static_argnames="stride")  # so that layers of one shape are traced once
def _rewritten(x: Array, kernel: Array, stride: int) -> Array:
    dtype, x = x.dtype, x.astype(jnp.float32)
    size, _, per_group, _ = kernel.shape
    if per_group == 1:
        y = shifts.depthwise(x, kernel, stride)
    elif size == 1:
        y = dense.pointwise(x, kernel[0, 0], stride)
    elif size == 3 and stride == 1 and x.shape[-1] >= 32:
        y = winograd.convolve(x, dense.merge_groups(kernel, x.shape[-1]))
    else:
        y = dense.by_patches(x, dense.merge_groups(kernel, x.shape[-1]), stride)
    return y.astype(dtype)


def max_pool(x: Array) -> Array:
    """ResNet's 3×3 maximum at stride 2."""
    if _rewriting():
        return shifts.max_pool(x)
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
