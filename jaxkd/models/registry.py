"""The architectures, by name. Nothing else asks a model's name."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from flax.core import FrozenDict

from jaxkd.models.mobilenet import MobileNetV2, MobileNetV3Small
from jaxkd.models.network import IMAGENET_MEAN, IMAGENET_STD, Network
from jaxkd.models.resnet import ResNet
from jaxkd.models.texture import Backbone, Texture
from jaxkd.models.vit import ViT
from jaxkd.support import plugins
from jaxkd.support.errors import Refusal, choose


class Architecture(NamedTuple):
    make: Callable[..., Network]
    pretrained: str | None  # the Hugging Face repository of its default weights
    layout: str = ""  # resnet or vit, where its shape is read from its weights
    code: str = ""  # a digest of a plug-in's source
    left_out: tuple[str, ...] = ()  # how the names begin of those of its weights' tensors that it does without


def _bottlenecks(*depths: int, **options: Any) -> Callable[..., Network]:
    return functools.partial(ResNet, depths=depths, bottleneck=True, **options)


def _texture(classes: int, backbones: Iterable[Mapping[str, Any]] = (), **options: Any) -> Network:
    def backbone(architecture: str, options: Mapping[str, Any], **views: Any) -> Backbone:
        return Backbone(build(architecture, 0, parent=None, **options), **views)

    return Texture(classes, backbones=tuple(backbone(**each) for each in backbones), **options)


_RESNEXT = "timm/resnext50_32x4d.a1h_in1k"

ARCHITECTURES = {
    "resnet18": Architecture(ResNet, "timm/resnet18.tv_in1k"),
    "resnet34": Architecture(functools.partial(ResNet, depths=(3, 4, 6, 3)), "timm/resnet34.tv_in1k"),
    "resnet50": Architecture(_bottlenecks(3, 4, 6, 3), "timm/resnet50.tv_in1k"),
    "resnet101": Architecture(_bottlenecks(3, 4, 23, 3), "timm/resnet101.tv_in1k"),
    "resnext50_32x4d": Architecture(_bottlenecks(3, 4, 6, 3, groups=32, group_width=4), _RESNEXT),
    # The last stage knows objects, and tells tissues apart worse than the one before it.
    "resnext50_cut": Architecture(_bottlenecks(3, 4, 6, groups=32, group_width=4), _RESNEXT, left_out=("layer4.",)),
    "resnext29_8x64d": Architecture(_bottlenecks(3, 3, 3, groups=8, small_stem=True), None),
    "mobilenet_v2": Architecture(MobileNetV2, "timm/mobilenetv2_100.ra_in1k"),
    "mobilenet_v3_small": Architecture(MobileNetV3Small, "timm/mobilenetv3_small_100.lamb_in1k"),
    "dinov2_small": Architecture(ViT, "facebook/dinov2-small", "vit"),
    # These two take their shape from the weights that they are given.
    "resnet": Architecture(ResNet, None, "resnet"),
    "vit": Architecture(ViT, None, "vit"),
    "texture": Architecture(_texture, None),
}


# What the usual weights' config.json would add to their tensors, so that one file is all that they need.
USUAL_CONFIGS = {
    "facebook/dinov2-small": {
        "model_type": "dinov2",
        "num_attention_heads": 6,
        "mean": IMAGENET_MEAN,
        "std": IMAGENET_STD,
    }
}


def register_architecture(name: str, network: Callable[..., Network], pretrained: str | None = None) -> None:
    """Adds an architecture: a subclass of `Network`, or a function from the number of classes and options to one.

    `pretrained` is the Hugging Face repository of its default weights.
    """
    if name in ARCHITECTURES and not ARCHITECTURES[name].code:
        raise Refusal(f"jaxkd has an architecture called {name}. Register yours under another name.")
    ARCHITECTURES[name] = Architecture(network, pretrained, code=plugins.code_digest(network))


def find(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        plugins.load_installed()
    return choose(ARCHITECTURES, name, "architecture (a plug-in's must be installed)")


def build(architecture: str, classes: int, **options: Any) -> Network:
    """`options` may come from JSON."""
    return find(architecture).make(classes, **_hashable(options))


def _hashable(value: Any) -> Any:
    """A network is a key of JAX's caches."""
    if isinstance(value, dict):
        return FrozenDict({key: _hashable(each) for key, each in value.items()})
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
