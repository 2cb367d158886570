"""The texture model: frozen backbones describe a tile, and a kernel head compares it with known tiles."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxkd import models
from jaxkd.data.resize import resize
from jaxkd.models.network import Network


def similarity(xp: Any, points: Any, landmarks: Any) -> Any:
    """The kernel, between points that are scaled already. `xp` is numpy or jax.numpy."""
    return xp.exp(2 * points @ landmarks.T - (points**2).sum(1)[:, None] - (landmarks**2).sum(1))


class KernelHead(nn.Module):
    """Its weights are solved for, not learnt: see jaxkd.fewshot."""

    classes: int
    landmarks: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        def weight(name: str, *shape: int) -> Array:
            return self.param(name, nn.initializers.zeros, shape)

        width = features.shape[-1]
        points = (features - weight("centre", width)) * weight("gain", width)
        near = similarity(jnp, points, weight("landmarks", self.landmarks, width))
        return near @ weight("votes", self.landmarks, self.classes)


class Texture(Network):
    """Always in float32, so that it computes the features that its head was solved on."""

    backbones: tuple[Mapping[str, Any], ...] = ()  # each has an `architecture` and its `options`
    landmarks: int = 0

    head_name: ClassVar[str] = "kernel_head"

    @property
    def stages(self) -> int:
        return 1

    @nn.nowrap
    def normalise(self, pixels: Array, dtype: DTypeLike) -> Array:
        return pixels  # each backbone has its own normalisation

    @nn.compact
    @jax.default_matmul_precision("float32")
    def texture(self, x: Array) -> list[Array]:
        found = []
        for number, each in enumerate(self.backbones):
            network = models.build(each["architecture"], 0, name=f"backbone{number}", **each["options"])
            pixels = resize(x, network.texture_size((x.shape[1], x.shape[2])))
            found += network.texture(network.normalise(pixels, jnp.float32))
        return [jnp.sign(block) * jnp.sqrt(jnp.abs(block)) for block in found]

    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        return jnp.concatenate(self.texture(x), -1)

    @nn.compact
    @jax.default_matmul_precision("float32")
    def head(self, maps: Array, train: bool = False) -> Array:
        return KernelHead(self.classes, self.landmarks, name=self.head_name)(maps)
