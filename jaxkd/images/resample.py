"""The filter of `resize`, in JAX."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.images.resize import Size, whole_matrix


def apply(images: Array, rows: Any, columns: Any) -> Array:
    """Filters (..., height, width, 3) images with a matrix for each axis."""
    tall = jnp.einsum("ih,...hwc->...icw", rows, images.astype(jnp.float32), precision="highest")
    return jnp.einsum("...icw,jw->...ijc", tall, columns, precision="highest")


def resize(images: Array, size: Size) -> Array:
    """On the device, to float32."""
    return images.astype(jnp.float32) if images.shape[-3:-1] == size else _triangle_filtered(images, size)


@functools.partial(jax.jit, static_argnums=1)  # which gives it a name that the ONNX translation knows
def _triangle_filtered(images: Array, size: Size) -> Array:
    height, width = images.shape[-3:-1]
    return apply(images, whole_matrix(height, size[0]), whole_matrix(width, size[1]))
