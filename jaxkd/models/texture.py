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
from jaxkd.models.convolution import computed_once
from jaxkd.models.network import Network

_SHARPNESS = 1.5


def on_sphere(xp: Any, features: Any, centre: Any, gain: Any) -> Any:
    """Features as the kernel takes them. `xp` is numpy when the head is solved for, and jax.numpy when it runs."""
    points = (features - centre) * gain
    return points / xp.sqrt((points**2).sum(1, keepdims=True) + 1e-12)


def kernel(xp: Any, points: Any, landmarks: Any) -> Any:
    """A Gaussian of the distance, which on the unit sphere needs only the product."""
    return xp.exp(_SHARPNESS * (points @ landmarks.T - 1))


class KernelHead(nn.Module):
    """Its weights are solved for, not learnt: see jaxkd.fewshot.head."""

    classes: int
    landmarks: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        def weight(name: str, *shape: int) -> Array:
            return self.param(name, nn.initializers.zeros, shape)

        width = features.shape[-1]
        points = on_sphere(jnp, features, weight("centre", width), weight("gain", width))
        near = kernel(jnp, points, weight("landmarks", self.landmarks, width))
        return near @ weight("votes", self.landmarks, self.classes)


class Texture(Network):
    """Always in float32, so that it computes the features that its head was solved on."""

    backbones: tuple[Mapping[str, Any], ...] = ()  # each has an `architecture`, its `options`, and perhaps `poses`
    landmarks: int = 0

    head_name: ClassVar[str] = "kernel_head"

    @property
    def stages(self) -> int:
        return 1

    @nn.nowrap
    def normalise(self, pixels: Array, dtype: DTypeLike) -> Array:
        return pixels  # each backbone has its own normalisation

    @nn.compact
    def blocks(self, x: Array) -> list[list[Array]]:
        """Each backbone's vectors."""
        found = []
        for number, each in enumerate(self.backbones):
            network = models.build(each["architecture"], 0, name=f"backbone{number}", **each["options"])
            with jax.default_matmul_precision("float32"):
                pixels = resize(x, network.texture_size((x.shape[1], x.shape[2])))
                images = network.normalise(pixels, jnp.float32)
                vectors = network.texture(images)
                if each.get("poses", 1) == 2:
                    turned = network.texture(computed_once(images.swapaxes(1, 2)[:, ::-1]))
                    vectors = [(a + b) / 2 for a, b in zip(vectors, turned, strict=True)]
                found.append(vectors)
        return found

    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        features = jnp.concatenate(jax.tree.leaves(self.blocks(x)), -1)
        return jnp.sign(features) * jnp.sqrt(jnp.abs(features))

    def pool(self, maps: Array) -> Array:
        return maps

    @nn.compact
    def head(self, maps: Array, train: bool = False) -> Array:
        with jax.default_matmul_precision("float32"):
            return KernelHead(self.classes, self.landmarks, name=self.head_name)(maps)
