"""Vision transformers (Dosovitskiy et al., 2021), with DINOv2's layer scale, register tokens and SwiGLU."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxkd.models.convolution import computed_once
from jaxkd.models.network import Network, mean_and_spread


def _cubic_matrix(source: int, target: int, antialias: bool) -> np.ndarray:
    """PyTorch's two bicubic filters, which the position table is stretched with."""
    a, widen = (-0.5, max(1, source / target)) if antialias else (-0.75, 1)
    places = np.arange(source) if antialias else np.arange(-2, source + 2)
    x = np.abs(places + 0.5 - (np.arange(target)[:, None] + 0.5) * source / target) / widen
    weights = np.where(x < 1, ((a + 2) * x - a - 3) * x**2 + 1, a * (x - 1) * (x - 2) ** 2 * (x < 2))
    weights = weights @ np.eye(source)[np.clip(places, 0, source - 1)]
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


class Block(nn.Module):
    heads: int
    hidden: int
    swiglu: bool
    epsilon: float

    @nn.compact
    def __call__(self, x: Array, class_only: bool) -> Array:
        batch, tokens, width = x.shape

        def dense(name: str, features: int, y: Array) -> Array:
            return nn.Dense(features, dtype=x.dtype, name=name)(y.reshape(-1, y.shape[-1]))

        def norm(name: str) -> Array:
            return nn.LayerNorm(self.epsilon, dtype=x.dtype, name=name)(x)

        def plus(name: str, y: Array) -> Array:
            gain = self.param(name, nn.initializers.ones, (width,)).astype(x.dtype)
            return computed_once(x + (y * gain).reshape(x.shape))

        mixed = computed_once(dense("attn.qkv", 3 * width, norm("norm1")).reshape(batch, tokens, 3, self.heads, -1))
        query, key, value = (computed_once(mixed[:, :, part].swapaxes(1, 2)) for part in range(3))
        if class_only:
            x, query = x[:, :1], query[:, :, :1]
        affinity = (query @ key.mT).astype(jnp.float32) * (width // self.heads) ** -0.5
        attended = computed_once((nn.softmax(affinity).astype(x.dtype) @ value).swapaxes(1, 2))
        x = plus("ls1.gamma", dense("attn.proj", width, attended.reshape(x.shape)))
        y = dense("mlp.fc1", self.hidden * (1 + self.swiglu), norm("norm2"))
        y = nn.silu(y[:, : self.hidden]) * y[:, self.hidden :] if self.swiglu else _gelu(y)
        return plus("ls2.gamma", dense("mlp.fc2", width, y))


def _gelu(x: Array) -> Array:
    """The exact one, in the form that XLA vectorises and ONNX Runtime fuses. JAX's own uses erfc."""
    return x * (jax.lax.erf(x / 2**0.5) + 1) * 0.5


class ViT(Network):
    """The defaults are DINOv2-small's. Maps are (batch, tokens, width): the class token, registers, patches."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 14
    grid: int = 37  # the side of the stored position table
    registers: int = 0
    swiglu: bool = False
    antialias: bool = False
    epsilon: float = 1e-6
    native_size: int = 0  # that it was trained at, if that is known

    head_name: ClassVar[str] = "head"
    convolutional: ClassVar[bool] = False

    @nn.compact
    def stage(self, index: int, x: Array, train: bool = False, class_only: bool = False) -> Array:
        if index == 0:
            x = self._tokens(x)
        ends = [round(share * self.depth) for share in (0, 1 / 3, 1 / 2, 3 / 4, 1)]
        for number in range(ends[index], ends[index + 1]):
            block = Block(self.heads, self.hidden, self.swiglu, self.epsilon, name=f"blocks.{number}")
            x = block(x, class_only and number == self.depth - 1)
        return x

    def features(self, x: Array, train: bool = False) -> Array:
        """The head reads the class token alone, so the last block computes no other."""
        for index in range(self.stages):
            x = self.stage(index, x, train, class_only=True)
        return x

    @nn.nowrap
    def _tokens(self, images: Array) -> Array:
        batch, rows, columns = images.shape[0], images.shape[1] // self.patch, images.shape[2] // self.patch
        patches = images[:, : rows * self.patch, : columns * self.patch]
        patches = patches.reshape(batch, rows, self.patch, columns, -1).swapaxes(2, 3)
        embed = nn.Dense(self.width, dtype=images.dtype, name="patch_embed.proj")
        table = self.param("pos_embed", nn.initializers.normal(0.02), (self.grid, self.grid, self.width))
        stretch = (_cubic_matrix(self.grid, side, self.antialias) for side in (rows, columns))
        positions = jnp.einsum("ih,jw,hwc->ijc", *stretch, table).reshape(-1, self.width)
        prefix = self.param("prefix", nn.initializers.normal(0.02), (1 + self.registers, self.width))
        tokens = [
            jnp.broadcast_to(prefix, (batch, *prefix.shape)),
            embed(patches.reshape(batch, rows * columns, -1)) + positions,
        ]
        return jnp.concatenate(tokens, 1).astype(images.dtype)

    def setup(self) -> None:
        self.norm = nn.LayerNorm(self.epsilon, dtype=jnp.float32)

    def pool(self, maps: Array) -> Array:
        return self.norm(maps[:, 0])

    def tokens_as_grid(self, maps: Array, size: tuple[int, int]) -> Array:
        patches = self.norm(maps[:, 1 + self.registers :])
        return patches.reshape(len(maps), size[0] // self.patch, size[1] // self.patch, -1)

    def texture(self, x: Array) -> list[Array]:
        found = []
        for index in range(self.stages):
            x = self.stage(index, x)
            tokens = self.norm(x)
            found += [tokens[:, 0], *mean_and_spread(tokens[:, 1 + self.registers :], (1,))]
        return found

    @nn.nowrap
    def texture_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """In whole patches: its own, or else a little smaller, since a transformer costs more for each pixel."""
        share = self.native_size / max(size) or 7 / 8
        height, width = (max(1, round(side * share / self.patch)) * self.patch for side in size)
        return height, width
