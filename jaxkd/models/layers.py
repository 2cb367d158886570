"""Layers with PyTorch's conventions, so that ported weights give the same numbers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkd.models.convolution import computed_once, convolve, widens_cheaply
from jaxkd.models.cpu.dense import scatter

MOMENTUM = 0.9
EPSILON = 1e-5


class Conv(nn.Module):
    features: int
    size: int = 1
    stride: int = 1
    groups: int = 1

    @nn.compact
    def kernel_for(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.features)
        return self.param("kernel", nn.initializers.he_normal(), shape)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """With a bias. Under a `BatchNorm` it has none, and that runs it."""
        y = convolve(x, self.kernel_for(x), self.stride)
        return y + self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)


class BatchNorm(nn.Module):
    """Of a convolution's output. Unlike Flax's, it keeps the unbiased variance. Statistics are always float32."""

    @nn.compact
    def __call__(self, conv: Conv, x: Array, train: bool) -> Array:
        kernel, shape = conv.kernel_for(x), (conv.features,)
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        if not train:
            gain = scale * lax.rsqrt(running_var.value + EPSILON)
            # Folded, the two are one call of cuDNN, or one node of ONNX.
            return convolve(x, kernel * gain, conv.stride) + (bias - running_mean.value * gain).astype(x.dtype)
        if widens_cheaply(x, kernel, conv.stride):
            y, mean, var = _normalise_from_input(x, kernel, scale, bias)
        else:
            y, mean, var = _normalise_batch(convolve(x, kernel, conv.stride), scale, bias)
        count = y.size // y.shape[-1]
        running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
        running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * count / max(count - 1, 1) * var
        return y


@jax.jit
def _normalise_batch(x: Array, scale: Array, bias: Array) -> tuple[Array, Array, Array]:
    flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
    mean = flat.mean(0)
    var = jnp.maximum(jnp.square(flat).mean(0) - jnp.square(mean), 0)
    gain = scale * lax.rsqrt(var + EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype), mean, var


@jax.jit
def _normalise_from_input(x: Array, kernel: Array, scale: Array, bias: Array) -> tuple[Array, Array, Array]:
    """The same for a 1×1 convolution, whose output's statistics follow from its narrower input's covariance."""
    flat, matrix = x.reshape(-1, x.shape[-1]).astype(jnp.float32), kernel[0, 0]
    centre = flat.mean(0)
    centred = computed_once(flat - centre)
    var = jnp.maximum(jnp.sum(matrix * (scatter(centred) @ matrix), 0) / len(flat), 0)
    y = convolve(centred.reshape(x.shape), kernel * scale * lax.rsqrt(var + EPSILON)) + bias
    return y.astype(x.dtype), centre @ matrix, var
