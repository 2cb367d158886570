"""Starting weights: ported by name from safetensors, or random when that is asked for."""

import contextlib
import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from jaxkd.models import layouts, registry
from jaxkd.models.convolution import portable
from jaxkd.models.network import IMAGENET_MEAN, IMAGENET_STD, Network
from jaxkd.support import download
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import read_json
from jaxkd.support.trees import Tree, read_tensors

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
    return port(shapes(network), found.tensors, fault, {network.head_name})


def fetch(name: str | None, source: str, key: str) -> layouts.Recognised:
    """The tensors of `source`: pretrained (the architecture's usual ones), a hub repository, a file or a folder.

    Without the `name` of a particular architecture, the tensors say what they are.
    """
    usual, layout = (registry.find(name).pretrained, registry.find(name).layout) if name else (None, "any")
    if source == "pretrained" and not usual:
        raise Refusal(f"{name} has no ImageNet weights. Set {key} to a file of yours, or to random.")
    path, config = _locate(usual if usual and source == "pretrained" else source, key)
    tensors = layouts.in_timms_names(read_tensors(path))
    found = layouts.Recognised(name or "", {}, tensors)
    if layout:
        found = layouts.recognise(source, tensors, config)
        if name and found.architecture != layout:
            raise Refusal(f"{source} ({key}) holds a {found.architecture}, not a {name}. Name what it holds.")
    stated = config.get("pretrained_cfg", config)
    found.options["mean"] = stated.get("mean") or stated.get("image_mean") or IMAGENET_MEAN
    found.options["std"] = stated.get("std") or stated.get("image_std") or IMAGENET_STD
    return found


def _locate(source: str, key: str) -> tuple[Path, dict[str, Any]]:
    """The weights, and what the JSON files beside them say."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    if not path.is_file():
        if source.count("/") != 1 or source.startswith(("/", ".", "~")) or path.suffix == ".safetensors":
            raise Refusal(f"{key}: there is no file {path}. Give a .safetensors file or a name such as timm/NAME.")
        path = download.from_hub(source, "model.safetensors", f"set {key} to the file")
        if not any(source == each.pretrained for each in registry.ARCHITECTURES.values()):
            mend = f"set {key} to a folder with it and the weights"
            if "model_type" in read_json(download.from_hub(source, "config.json", mend)):  # from transformers
                with contextlib.suppress(download.Absent):
                    download.from_hub(source, "preprocessor_config.json", mend)
        else:
            return path, registry.USUAL_CONFIGS.get(source, {})
    config: dict[str, Any] = {}
    for beside in (path.with_name("config.json"), path.with_name("preprocessor_config.json")):
        config |= read_json(beside) if beside.is_file() else {}
    return path, config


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
