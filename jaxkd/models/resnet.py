"""ResNets (He et al., 2016) and ResNeXts (Xie et al., 2017), with the stride on the 3×3 convolution."""

from typing import Any

import flax.linen as nn
from jax import Array, lax

from jaxkd.models.convolution import computed_once, max_pool
from jaxkd.models.layers import BatchNorm, Conv
from jaxkd.models.network import Network, mean_and_spread


class Block(nn.Module):
    width: int
    outputs: int
    stride: int
    groups: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        if self.bottleneck:
            path = [(self.width, 1, 1, 1), (self.width, 3, self.stride, self.groups), (self.outputs, 1, 1, 1)]
        else:
            path = [(self.width, 3, self.stride, 1), (self.outputs, 3, 1, 1)]
        y = x
        for number, shape in enumerate(path, 1):
            y = BatchNorm(name=f"bn{number}")(Conv(*shape, name=f"conv{number}"), y, train)
            if number < len(path):
                y = nn.relu(y)
        if self.stride > 1 or x.shape[-1] != self.outputs:
            x = BatchNorm(name="downsample.1")(Conv(self.outputs, 1, self.stride, name="downsample.0"), x, train)
        return computed_once(nn.relu(x + y))


class ResNet(Network):
    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    groups: int = 1
    group_width: int = 64
    small_stem: bool = False  # for 32 px images: a 3×3 convolution that keeps the resolution
    every_block: bool = False  # of the last stage of `texture` gives features, and not only its end

    @property
    def stages(self) -> int:
        return len(self.depths)

    @nn.nowrap
    def texture_options(self, last_blocks: int) -> dict[str, Any]:
        *first, last, unused = self.depths
        return {"depths": [*first, min(last, last_blocks), unused], "every_block": True} if last_blocks else {}

    def texture(self, x: Array) -> list[Array]:
        taps: list[Array] = []
        for index in range(self.stages - 1):
            maps = self.blocks(index, taps[-1] if taps else x)
            taps += maps if self.every_block and index == self.stages - 2 else maps[-1:]
        if (
            self.every_block
        ):  # a quarter of the first stage's places tell as much, and all of them cost a tenth of the time
            taps[0] = lax.slice(taps[0], (0, 0, 0, 0), taps[0].shape, (1, 2, 2, 1))
        return [vector for each in taps for vector in mean_and_spread(each, (1, 2))]

    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        return self.blocks(index, x, train)[-1]

    @nn.compact
    def blocks(self, index: int, x: Array, train: bool = False) -> list[Array]:
        """The maps after each block of a stage."""
        maps = []
        if index == 0:
            size, stride = (3, 1) if self.small_stem else (7, 2)
            x = BatchNorm(name="bn1")(Conv(64, size, stride, name="conv1"), x, train)
            # ReLU and the maximum commute, and after pooling there is a quarter as much to do.
            x = nn.relu(x if self.small_stem else max_pool(x))
        for number in range(self.depths[index]):
            x = Block(
                width=self.groups * self.group_width << index,
                outputs=(256 if self.bottleneck else 64) << index,
                stride=2 if index and not number else 1,
                groups=self.groups,
                bottleneck=self.bottleneck,
                name=f"layer{index + 1}.{number}",
            )(x, train)
            maps.append(x)
        return maps
