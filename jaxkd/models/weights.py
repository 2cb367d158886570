"""Starting weights: ported by name from safetensors, or random when that is asked for."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from jaxkd.models import layouts, registry
from jaxkd.models.convolution import portable
from jaxkd.models.fetching import fetch
from jaxkd.models.network import IMAGENET_MEAN, IMAGENET_STD, Network
from jaxkd.support.errors import Refusal, some
from jaxkd.support.trees import Tree

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
EXAMPLE = jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.float32)


def shapes(network: Network, method: str = "__call__") -> Tree:
    with portable():  # quicker to trace
        return jax.eval_shape(functools.partial(network.init, method=method), jax.random.key(0), EXAMPLE)


def starting_weights(name: str, classes: int, source: str, seed: int, key: str) -> tuple[dict[str, Any], Tree]:
    """An architecture's options and variables. `source`, the value of `key`, is as for `fetch`, or random."""
    if source == "random":
        with portable():
            # The default generator takes many seconds to compile, once for each shape.
            random_key = jax.random.key(seed, impl="rbg")
            variables = jax.jit(registry.build(name, classes).init)(random_key, jnp.zeros(EXAMPLE.shape))
        return {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}, variables
    found = fetch(name, source, key)
    return found.options, with_new_head(found, classes, f"{source} ({key}) does not hold {name}")


def with_new_head(found: layouts.Recognised, classes: int, fault: str) -> Tree:
    network = registry.build(found.architecture, classes, **found.options)
    left_out = registry.find(found.architecture).left_out
    tensors = {name: tensor for name, tensor in found.tensors.items() if not name.startswith(left_out)}
    return port(shapes(network), tensors, fault, {network.head_name})


def torch_name(path: tuple[str, ...]) -> str:
    _, *modules, leaf = path
    return ".".join([*modules, _TORCH_NAMES.get(leaf, leaf)])


def port(wanted: Tree, tensors: Mapping[str, np.ndarray], fault: str, fresh: Collection[str] = ()) -> Tree:
    """Fills `wanted` from PyTorch's `tensors`. The modules named in `fresh` start from zero instead."""
    ported, unfit = {}, []
    unused = {name for name in tensors if "num_batches" not in name}
    for path, leaf in traverse_util.flatten_dict(wanted).items():
        name = torch_name(path)
        unused.discard(name)
        tensor = np.zeros(leaf.shape) if path[1] in fresh else tensors.get(name)
        if tensor is not None and path[-1] == "kernel" and path[1] not in fresh:
            tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
        if tensor is None or tensor.shape != leaf.shape:
            unfit.append(name)
        else:
            ported[path] = np.ascontiguousarray(tensor, np.float32)
    # Left-over layers matter too: a ResNet-34's file has every tensor of a ResNet-18.
    unfit += sorted(name for name in unused if name.startswith(("layer", "blocks", "norm")))
    if unfit:
        raise Refusal(f"{fault}: {some(unfit, 3)} do not fit. Name the architecture that it holds.")
    return traverse_util.unflatten_dict(ported)
