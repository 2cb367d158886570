"""Starting weights: ported by name from safetensors in timm's layout, or random when asked for."""

from collections.abc import Collection, Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from jaxkd import download
from jaxkd.errors import Refusal, some
from jaxkd.models import ARCHITECTURES
from jaxkd.models.convolution import portable
from jaxkd.models.network import Network, Tree

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_EXAMPLE = jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.float32)


def shapes(network: Network) -> Tree:
    with portable():  # quicker to trace
        return jax.eval_shape(network.init, jax.random.key(0), _EXAMPLE)


def starting_weights(network: Network, architecture: str, source: str, seed: int, key: str) -> Tree:
    """`source` is the value of the config's `key`: imagenet, random, a hub repository or a file."""
    if source == "random":
        with portable():
            # The default generator takes many seconds to compile, once for each shape.
            random_key = jax.random.key(seed, impl="rbg")
            return jax.jit(network.init)(random_key, jnp.zeros(_EXAMPLE.shape))
    if source == "imagenet":
        source = ARCHITECTURES[architecture].imagenet or ""
        if not source:
            raise Refusal(
                f"{architecture} has no ImageNet weights. Set {key} to a file of yours, or to random."
            )
    tensors = read(locate(source, key))
    return port(shapes(network), tensors, f"{source} does not hold {architecture}", fresh={network.head_name})


def locate(source: str, key: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    if path.is_file():
        return path
    if source.count("/") != 1 or source.startswith(("/", ".", "~")) or path.suffix == ".safetensors":
        raise Refusal(
            f"{key}: there is no file {path}. Give a .safetensors file or a name such as timm/NAME."
        )
    return download.from_hub(source, "model.safetensors", mend=f"set {key} to the file")


def read(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise Refusal(
            f"{path} is damaged or is not a safetensors file ({error}). Supply a whole one."
        ) from None


def torch_name(path: tuple[str, ...]) -> str:
    _, *modules, leaf = path
    return ".".join([*modules, _TORCH_NAMES.get(leaf, leaf)])


def port(wanted: Tree, tensors: Mapping[str, np.ndarray], fault: str, fresh: Collection[str] = ()) -> Tree:
    """Fills `wanted` from PyTorch's `tensors`. The modules named in `fresh` start from zero instead."""
    ported, unfit = {}, []
    unused = {name for name in tensors if name.split(".")[0] not in fresh and "num_batches" not in name}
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
    unfit += sorted(name for name in unused if name.startswith(("layer", "blocks")))
    if unfit:
        raise Refusal(
            f"{fault} in timm's layout: {some(unfit, 3)} do not fit. Name the architecture that it holds."
        )
    return traverse_util.unflatten_dict(ported)
