"""Layers with PyTorch's conventions, so that ported weights give the same numbers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkd.models.convolution import convolve

MOMENTUM = 0.9
EPSILON = 1e-5


class Conv(nn.Module):
    features: int
    size: int = 1
    stride: int = 1
    groups: int = 1
    use_bias: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.features)
        y = convolve(x, self.param("kernel", nn.initializers.he_normal(), shape), self.stride)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


class BatchNorm(nn.Module):
    """Unlike Flax's, it keeps the unbiased variance. Statistics are float32 whatever the input is."""

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shape = (x.shape[-1],)
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        if not train:
            return _normalise(x, running_mean.value, running_var.value, scale, bias)
        y, mean, var = _normalise_batch(x, scale, bias)
        count = x.size // x.shape[-1]
        running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
        running_var.value = MOMENTUM * running_var.value + (1 - MOMENTUM) * count / max(count - 1, 1) * var
        return y


def _normalise(x: Array, mean: Array, var: Array, scale: Array, bias: Array) -> Array:
    gain = scale * lax.rsqrt(var + EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype)


@jax.jit
def _normalise_batch(x: Array, scale: Array, bias: Array) -> tuple[Array, Array, Array]:
    flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
    mean = flat.mean(0)
    var = jnp.maximum(jnp.square(flat).mean(0) - jnp.square(mean), 0)
    return _normalise(x, mean, var, scale, bias), mean, var
