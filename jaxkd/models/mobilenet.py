"""MobileNetV2 (Sandler et al., 2018) and MobileNetV3-small (Howard et al., 2019)."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxkd.models.convolution import computed_once
from jaxkd.models.layers import BatchNorm, Conv
from jaxkd.models.network import Network


class Spec(NamedTuple):
    """One block. `name` is timm's, and `squeezed` the width of its squeeze-and-excite gate, if any."""

    name: str
    width: int
    outputs: int
    stride: int = 1
    size: int = 3
    squeezed: int = 0
    activation: Callable[[Array], Array] = nn.relu6


class InvertedResidual(nn.Module):
    spec: Spec

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        _, width, outputs, stride, size, squeezed, activation = self.spec
        expands = width != x.shape[-1]
        norms = (BatchNorm(name=f"bn{number}") for number in (1, 2, 3))
        y = activation(next(norms)(Conv(width, name="conv_pw"), x, train)) if expands else x
        y = activation(next(norms)(Conv(width, size, stride, groups=width, name="conv_dw"), y, train))
        if squeezed:
            gate = Conv(squeezed, name="se.conv_reduce")(y.mean((1, 2), keepdims=True))
            y *= nn.hard_sigmoid(Conv(width, name="se.conv_expand")(nn.relu(gate)))
        y = next(norms)(Conv(outputs, name="conv_pwl" if expands else "conv_pw"), y, train)
        return computed_once(x + y) if stride == 1 and x.shape[-1] == outputs else y


class MobileNet(Network):
    head_name: ClassVar[str] = "classifier"
    stem: ClassVar[int]
    activation: ClassVar[Callable[[Array], Array]]
    blocks: ClassVar[tuple[list[Spec], ...]]  # by stage
    last: ClassVar[tuple[int, str, str]]  # the closing convolution's width and name, and its norm's name

    @nn.compact
    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        activation = type(self).activation
        if index == 0:
            x = activation(BatchNorm(name="bn1")(Conv(self.stem, 3, 2, name="conv_stem"), x, train))
        for spec in self.blocks[index]:
            x = InvertedResidual(spec, name=f"blocks.{spec.name}")(x, train)
        if index == self.stages - 1:
            width, conv, norm = self.last
            x = activation(BatchNorm(name=norm)(Conv(width, name=conv), x, train))
        return x


def _run(group: int, inputs: int, outputs: int, count: int, stride: int) -> list[Spec]:
    first = Spec(f"{group}.0", 6 * inputs, outputs, stride)
    return [first, *(Spec(f"{group}.{number}", 6 * outputs, outputs) for number in range(1, count))]


class MobileNetV2(MobileNet):
    stem = 32
    activation = nn.relu6
    blocks = (
        [Spec("0.0", 32, 16), *_run(1, 16, 24, 2, 2)],
        _run(2, 24, 32, 3, 2),
        _run(3, 32, 64, 4, 2) + _run(4, 64, 96, 3, 1),
        _run(5, 96, 160, 3, 2) + _run(6, 160, 320, 1, 1),
    )
    last = (1280, "conv_head", "bn2")


class MobileNetV3Small(MobileNet):
    stem = 16
    activation = nn.hard_swish
    blocks = (
        [Spec("0.0", 16, 16, 2, 3, 8, nn.relu)],
        [Spec("1.0", 72, 24, 2, 3, 0, nn.relu), Spec("1.1", 88, 24, 1, 3, 0, nn.relu)],
        [
            Spec("2.0", 96, 40, 2, 5, 24, nn.hard_swish),
            Spec("2.1", 240, 40, 1, 5, 64, nn.hard_swish),
            Spec("2.2", 240, 40, 1, 5, 64, nn.hard_swish),
            Spec("3.0", 120, 48, 1, 5, 32, nn.hard_swish),
            Spec("3.1", 144, 48, 1, 5, 40, nn.hard_swish),
        ],
        [
            Spec("4.0", 288, 96, 2, 5, 72, nn.hard_swish),
            Spec("4.1", 576, 96, 1, 5, 144, nn.hard_swish),
            Spec("4.2", 576, 96, 1, 5, 144, nn.hard_swish),
        ],
    )
    last = (576, "blocks.5.0.conv", "blocks.5.0.bn1")

    @nn.compact
    def pool(self, maps: Array) -> Array:
        pooled = maps.mean((1, 2), dtype=jnp.float32, keepdims=True)
        return nn.hard_swish(Conv(1024, name="conv_head")(pooled))[:, 0, 0]
