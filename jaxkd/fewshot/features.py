"""A texture model's frozen half: assembled from pretrained weights, and its features cached on disk."""

import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from tqdm import tqdm

from jaxkd import devices, models
from jaxkd.classifier import Classifier
from jaxkd.data.glass import is_blank, overrule
from jaxkd.data.resize import Size, resize
from jaxkd.data.row_cache import cached_rows
from jaxkd.data.store import Store, ahead, in_batches
from jaxkd.devices import in_full_batches
from jaxkd.fewshot.variations import vary
from jaxkd.models import weights
from jaxkd.models.convolution import portable
from jaxkd.models.network import Network, Tree

log = logging.getLogger(__name__)
_VERSION = 1  # of what the features mean; raise it when that changes, and old caches are left unread


def assemble(backbones: str) -> tuple[dict[str, Any], Tree]:
    """The options and variables of a texture model with no head. `backbones` are separated by commas."""
    described, flat = [], {}
    for number, source in enumerate(each.strip() for each in backbones.split(",")):
        name, origin = (source, "pretrained") if source in models.ARCHITECTURES else (None, source)
        found = weights.fetch(name, origin, "texture.backbones")
        # A convolution's filters each prefer a direction, and tissue has none, so it sees a quarter turn as well.
        poses = 1 if found.architecture in ("vit", "dinov2_small") else 2
        described.append({"architecture": found.architecture, "options": found.options, "poses": poses})
        ported = traverse_util.flatten_dict(weights.with_new_head(found, 1, f"{source} cannot be a backbone"))
        wanted = weights.shapes(models.build(found.architecture, 1, **found.options), "texture")
        for collection, *path in traverse_util.flatten_dict(wanted):
            flat[collection, f"backbone{number}", *path] = ported[collection, *path]
    return {"backbones": described}, traverse_util.unflatten_dict(flat)


def frozen_part(variables: Tree) -> Tree:
    return {
        collection: {name: module for name, module in modules.items() if name.startswith("backbone")}
        for collection, modules in variables.items()
    }


def block_widths(model: Classifier) -> list[list[int]]:
    """How the features divide into vectors, backbone by backbone."""
    with portable():
        blocks = jax.eval_shape(
            functools.partial(model.network.apply, method="blocks"), model.variables, weights.EXAMPLE
        )
    return [[block.shape[-1] for block in backbone] for backbone in blocks]


def cached_features(model: Classifier, store: Store, rows: np.ndarray, copies: np.ndarray | None = None) -> np.ndarray:
    """A row for each of `rows`: of the tile itself, or where `copies` is above 0 of that variation of it."""
    numbers = np.zeros(len(rows), int) if copies is None else copies

    def tiles(places: np.ndarray) -> np.ndarray:
        originals = zip(store.take(rows[places]), store.digests[rows[places]], numbers[places], strict=True)
        return np.stack([vary(*each) for each in originals])

    def compute(places: np.ndarray) -> Iterator[np.ndarray]:
        log.info("Describing %d tiles.", len(places))
        batches = tqdm(in_batches(places, model.batch_size), "Describing tiles", leave=False, disable=None)
        return describe(model, ahead(tiles, batches))

    recipe = ("texture", _VERSION, _settings(model), weights.digest(frozen_part(model.variables)))
    return cached_rows(
        recipe, [f"{store.digests[row]}/{number}" for row, number in zip(rows, numbers, strict=True)], compute
    )


def describe(model: Classifier, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    program = _compiled(model.network.clone(classes=0, landmarks=0), model.preprocessing.input_size)
    run = functools.partial(program, devices.replicated(frozen_part(model.variables)))
    return in_full_batches(run, batches, model.batch_size)


def _settings(model: Classifier) -> str:
    return json.dumps([model.options["backbones"], dataclasses.asdict(model.preprocessing)], sort_keys=True)


@functools.lru_cache(maxsize=4)
def _compiled(network: Network, size: Size) -> Callable[[Tree, np.ndarray], jax.Array]:
    def features(variables: Tree, tiles: jax.Array) -> jax.Array:
        return network.bind(variables).features(resize(tiles, size))

    return devices.on_every_device(features)


def probabilities_of(model: Classifier, store: Store, rows: np.ndarray) -> np.ndarray:
    """Any model's probabilities for stored tiles. A texture model's come through the cache."""
    if model.architecture != "texture" or not len(rows):
        total = len(in_batches(rows, model.batch_size))
        return model.probabilities(
            tqdm(store.batches(rows, model.batch_size), "Scoring", total, leave=False, disable=None)
        )
    head = jax.jit(lambda variables, features: jax.nn.softmax(model.network.bind(variables).head(features)))
    run = functools.partial(head, jax.device_put({"params": {"kernel_head": model.variables["params"]["kernel_head"]}}))
    parts = (batch for part in in_batches(rows, 8192) for batch in in_batches(cached_features(model, store, part), 256))
    return with_glass(model, store, rows, np.concatenate(list(in_full_batches(run, parts, 256))))


def with_glass(model: Classifier, store: Store, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    blank = np.concatenate([is_blank(np, batch) for batch in store.batches(rows, 16)])
    return overrule(np, probabilities, blank, model.glass)


def pooled_features(model: Classifier, store: Store, rows: np.ndarray) -> np.ndarray:
    if model.architecture == "texture":
        return cached_features(model, store, rows)
    return np.concatenate([vectors for _, _, vectors in model.outputs(store.batches(rows, model.batch_size))])
