"""The texture model: frozen backbones embed a tile, and a kernel head compares it with known tiles."""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxkd.images.resample import resize
from jaxkd.models.network import Network

_SHARPNESS = 1.5


def on_sphere(xp: Any, features: Any, centre: Any, gain: Any, nuisance: Any) -> Any:
    """Features as the kernel takes them. `xp` is numpy when the head is solved for, and jax.numpy when it runs.

    Each row of `nuisance` is a direction to play down, and its squared length is the share that is removed.
    """
    points = (features - centre) * gain
    points = points - points @ nuisance.T @ nuisance if len(nuisance) else points
    return points / xp.sqrt((points**2).sum(1, keepdims=True) + 1e-12)


def standardised(pixels: Array) -> Array:
    """Each colour of a tile about its own mean and by its own deviation, which takes out most of a lab's stain.

    The sums are of whole numbers, so they are the same in any order: int8 would magnify a last bit's difference.
    """
    levels = jnp.round(pixels)
    mean = levels.mean((1, 2), keepdims=True)
    spread = 1.25 * jnp.abs(levels - jnp.round(mean)).mean((1, 2), keepdims=True)  # as a normal's deviation
    return (pixels - mean) / (spread + 12) + 0.5  # damped, or the noise of bare glass would pass for texture


def kernel(xp: Any, points: Any, landmarks: Any) -> Any:
    """A Gaussian of the distance, which on the unit sphere needs only the product."""
    return xp.exp(_SHARPNESS * (points @ landmarks.T - 1))


class KernelHead(nn.Module):
    """Its weights are solved for, not learnt: see jaxkd.fewshot.head."""

    classes: int
    landmarks: int
    directions: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        def weight(name: str, *shape: int) -> Array:
            return self.param(name, nn.initializers.zeros, shape)

        width = features.shape[-1]
        nuisance = weight("nuisance", self.directions, width) if self.directions else ()
        points = on_sphere(jnp, features, weight("centre", width), weight("gain", width), nuisance)
        near = kernel(jnp, points, weight("landmarks", self.landmarks, width))
        return near @ weight("votes", self.landmarks, self.classes)  # the coefficients


@dataclasses.dataclass(frozen=True)
class Backbone:
    network: Network
    poses: int = 1  # with two, its features are the mean over the tile and its quarter turn
    standardised: bool = False  # whether the quarter turn is colour-standardised


class Texture(Network):
    """Its features are float32 on an accelerator too, so that they are those that its head was solved on."""

    backbones: tuple[Backbone, ...] = ()
    landmarks: int = 0
    directions: int = 0

    head_name: ClassVar[str] = "kernel_head"
    convolutional: ClassVar[bool] = False
    solved: ClassVar[bool] = True

    @property
    def stages(self) -> int:
        return 1

    @nn.nowrap
    def headless(self) -> Network:
        return self.clone(classes=0, landmarks=0, directions=0)

    @nn.nowrap
    def normalise(self, pixels: Array, dtype: DTypeLike) -> Array:
        return pixels  # each backbone has its own normalisation

    @nn.compact
    def blocks(self, x: Array) -> list[list[Array]]:
        """Each backbone's vectors."""
        found = []
        for number, each in enumerate(self.backbones):
            network = each.network.clone(parent=self, name=f"backbone{number}")
            with jax.default_matmul_precision("float32"):
                pixels = resize(x, network.texture_size((x.shape[1], x.shape[2])))
                images = network.normalise(pixels, jnp.float32)
                vectors = network.texture(images)
                if each.poses == 2:
                    other = standardised(pixels) if each.standardised else images
                    turned = network.texture(other.swapaxes(1, 2)[:, ::-1])
                    vectors = [(a + b) / 2 for a, b in zip(vectors, turned, strict=True)]
                found.append(vectors)
        return found

    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        features = jnp.concatenate(jax.tree.leaves(self.blocks(x)), -1)
        return jnp.sign(features) * jnp.sqrt(jnp.abs(features))

    def pool(self, maps: Array) -> Array:
        return maps

    @nn.compact
    def logits(self, pooled: Array, train: bool = False) -> Array:
        with jax.default_matmul_precision("float32"):
            return KernelHead(self.classes, self.landmarks, self.directions, name=self.head_name)(pooled)
