"""What every model offers: `head(features(images))`, with stages that can be called one by one."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def mean_and_spread(x: Array, axes: tuple[int, ...]) -> list[Array]:
    mean = x.mean(axes)  # both are then plain sums over the maps, with no copy of them
    return [mean, jnp.sqrt(jnp.maximum(jnp.square(x).mean(axes) - jnp.square(mean), 0))]


class Network(nn.Module):
    """Takes normalised NHWC images and computes in their dtype; weights and logits are float32.

    Submodules carry the names that they have in timm, which is all that porting needs.
    """

    classes: int
    dropout: float = 0.0
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    head_name: ClassVar[str] = "fc"
    convolutional: ClassVar[bool] = True  # its stages give maps of (batch, height, width, channels)
    solved: ClassVar[bool] = False  # its head is solved for in closed form, and nothing is trained

    @property
    def stages(self) -> int:
        """The number of stages. Each but the first begins by halving the resolution."""
        return 4

    @property
    def has_grid(self) -> bool:
        return self.convolutional or hasattr(self, "tokens_as_grid")

    @nn.nowrap
    def normalise(self, pixels: Array, dtype: DTypeLike) -> Array:
        """RGB values from 0 to 255, as the network takes them."""
        return ((pixels / 255 - jnp.array(self.mean)) / jnp.array(self.std)).astype(dtype)

    def stage(self, index: int, x: Array, train: bool = False) -> Array:
        raise NotImplementedError

    def features(self, x: Array, train: bool = False) -> Array:
        for index in range(self.stages):
            x = self.stage(index, x, train)
        return x

    def as_grid(self, maps: Array, size: tuple[int, int]) -> Array:
        """A stage's maps of images of `size`, as (batch, height, width, channels)."""
        return maps if self.convolutional else self.tokens_as_grid(maps, size)

    def texture(self, x: Array) -> list[Array]:
        """Texture features. The last stage is left out: it knows objects, and does worse."""
        found = []
        for index in range(self.stages - 1):
            x = self.stage(index, x)
            found += mean_and_spread(x, (1, 2))
        return found

    @nn.nowrap
    def texture_options(self, last_blocks: int) -> dict[str, Any]:
        """The options that cut the last stage of `texture` to so many blocks, if it can be cut. 0 keeps them all."""
        return {}

    @nn.nowrap
    def texture_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The size that it takes tiles at, within a texture model of this input size."""
        return size

    def pool(self, maps: Array) -> Array:
        return maps.mean((1, 2), dtype=jnp.float32)

    @nn.nowrap
    def headless(self) -> "Network":
        """Without the settings that only its head depends on."""
        return self.clone(classes=0, dropout=0.0)

    def head(self, maps: Array, train: bool = False) -> Array:
        return self.logits(self.pool(maps), train)

    @nn.compact
    def logits(self, pooled: Array, train: bool = False) -> Array:
        pooled = nn.Dropout(self.dropout, deterministic=not train, name="drop")(pooled)
        # From zero, so that a random head's first gradients do not scramble pretrained features.
        return nn.Dense(self.classes, kernel_init=nn.initializers.zeros, name=self.head_name)(pooled)

    def __call__(self, images: Array, train: bool = False) -> Array:
        return self.head(self.features(images, train), train)
