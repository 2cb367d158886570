"""The architectures, by name."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from flax.core import FrozenDict

from jaxkd.errors import choose
from jaxkd.models.mobilenet import MobileNetV2, MobileNetV3Small
from jaxkd.models.network import Network
from jaxkd.models.resnet import ResNet
from jaxkd.models.texture import Texture
from jaxkd.models.vit import ViT


class Architecture(NamedTuple):
    make: Callable[..., Network]
    pretrained: str | None  # the Hugging Face repository of its default weights


def _bottlenecks(*depths: int, **options: Any) -> Callable[..., Network]:
    return functools.partial(ResNet, depths=depths, bottleneck=True, **options)


ARCHITECTURES = {
    "resnet18": Architecture(ResNet, "timm/resnet18.tv_in1k"),
    "resnet34": Architecture(functools.partial(ResNet, depths=(3, 4, 6, 3)), "timm/resnet34.tv_in1k"),
    "resnet50": Architecture(_bottlenecks(3, 4, 6, 3), "timm/resnet50.tv_in1k"),
    "resnet101": Architecture(_bottlenecks(3, 4, 23, 3), "timm/resnet101.tv_in1k"),
    "resnext50_32x4d": Architecture(
        _bottlenecks(3, 4, 6, 3, groups=32, group_width=4), "timm/resnext50_32x4d.a1h_in1k"
    ),
    "resnext29_8x64d": Architecture(_bottlenecks(3, 3, 3, groups=8, small_stem=True), None),
    "mobilenet_v2": Architecture(MobileNetV2, "timm/mobilenetv2_100.ra_in1k"),
    "mobilenet_v3_small": Architecture(MobileNetV3Small, "timm/mobilenetv3_small_100.lamb_in1k"),
    "dinov2_small": Architecture(ViT, "facebook/dinov2-small"),
    # These two take their shape from the weights that they are given.
    "resnet": Architecture(ResNet, None),
    "vit": Architecture(ViT, None),
    "texture": Architecture(Texture, None),
}


# What the usual weights' config.json would add to their tensors, so that one file is all that they need.
USUAL_CONFIGS = {"facebook/dinov2-small": {"model_type": "dinov2"}}


def build(architecture: str, classes: int, **options: Any) -> Network:
    """`options` may come from JSON."""
    return choose(ARCHITECTURES, architecture, "architecture").make(classes, **_hashable(options))


def _hashable(value: Any) -> Any:
    """A network is a key of JAX's caches."""
    if isinstance(value, dict):
        return FrozenDict({key: _hashable(each) for key, each in value.items()})
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
