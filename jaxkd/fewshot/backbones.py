"""A texture model's frozen half, assembled from pretrained weights."""

import functools
from typing import Any

import jax

from jaxkd.classifier.model import Classifier
from jaxkd.classifier.precision import with_frozen_graphs
from jaxkd.fewshot.settings import TextureSettings
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.images.resize import scaled
from jaxkd.images.scale import Scale
from jaxkd.models import registry, weights
from jaxkd.models.convolution import portable
from jaxkd.models.fetching import fetch
from jaxkd.support.errors import Refusal
from jaxkd.support.trees import Tree, flatten, unflatten


def assemble(settings: TextureSettings) -> tuple[dict[str, Any], Tree]:
    """The options and variables of a texture model with no head."""
    backbones, flat = [], {}
    for number, source in enumerate(settings.sources):
        name, origin = (source, "pretrained") if source in registry.ARCHITECTURES else (None, source)
        if name and registry.find(name).left_out:
            raise Refusal(f"A texture model leaves out a backbone's last stage itself. Name the whole one, not {name}.")
        found = fetch(name, origin, "texture.backbones")
        ported = flatten(weights.with_new_head(found, 1, f"{source} cannot be a backbone"), "/")
        whole = registry.build(found.architecture, 1, **found.options)
        options = found.options | whole.texture_options(settings.last_blocks)
        # A convolution's filters each prefer a direction, and tissue has none, so it sees a quarter turn as well.
        views = {"poses": 2, "standardised": settings.standardised} if whole.convolutional else {"poses": 1}
        backbones.append({"architecture": found.architecture, "options": options, **views})
        for path in flatten(weights.shapes(registry.build(found.architecture, 1, **options), "texture"), "/"):
            flat[path.replace("/", f"/backbone{number}/", 1)] = ported[path]
    return {"backbones": backbones}, unflatten(flat, "/")


def input_side(options: dict[str, Any], wanted: int) -> int:
    """No less than the size that any backbone was trained at, where that is known."""
    return max([wanted, *(each["options"].get("native_size", 0) for each in options["backbones"])])


def block_widths(model: Classifier) -> list[list[int]]:
    """How the features divide into vectors, backbone by backbone."""
    with portable():
        blocks = jax.eval_shape(
            functools.partial(model.network.apply, method="blocks"), model.variables, weights.EXAMPLE
        )
    return [[block.shape[-1] for block in backbone] for backbone in blocks]


def frozen_model(options: dict[str, Any], variables: Tree, scale: Scale, side: int, dtype: str) -> Classifier:
    """What `assemble` gives, ready to embed tiles of this scale at an input size of `side`."""
    steps = Preprocessing(scale.working_size, scaled(scale.tile_size, side))
    model = Classifier("texture", options, (), scale.tile_size, scale.mpp, steps, variables, dtype=dtype)
    return with_frozen_graphs(model)
