"""Finds pretrained weights, on Hugging Face or on disk, and reads them with what is said of them."""

import contextlib
import importlib.util
import logging
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from jaxkd.models import cards, layouts, registry
from jaxkd.models.network import IMAGENET_MEAN, IMAGENET_STD
from jaxkd.support import download
from jaxkd.support.errors import Refusal
from jaxkd.support.files import read_json
from jaxkd.support.trees import read_tensors

log = logging.getLogger(__name__)
_SAFE, _PICKLED = "model.safetensors", "pytorch_model.bin"
_IMAGENET = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}
_PICKLES = (".bin", ".pt", ".pth")
_NARROWEST_PUBLISHED = 192  # ViT. A narrower one is the user's own


def fetch(name: str | None, source: str, key: str) -> layouts.Recognised:
    """The tensors of `source`: pretrained (the architecture's usual ones), a short name, a hub repository or a path.

    Without the `name` of a particular architecture, the tensors say what they are.
    """
    usual, layout = (registry.find(name).pretrained, registry.find(name).layout) if name else (None, "any")
    if source == "pretrained" and not usual:
        raise Refusal(f"{name} has no ImageNet weights. Set {key} to a file of yours, or to random.")
    path, config = _locate(usual if usual and source == "pretrained" else source, key)
    config = registry.USUAL_CONFIGS.get(usual or "", {}) | config
    tensors = layouts.in_timms_names(_unpickled(path) if path.suffix in _PICKLES else read_tensors(path))
    found = layouts.Recognised(name or "", {}, tensors)
    if layout:
        found = layouts.recognise(source, tensors, config)
        if name and found.architecture != layout:
            raise Refusal(f"{source} ({key}) holds a {found.architecture}, not a {name}. Name what it holds.")
    mean, std = (config.get(each) or config.get(f"image_{each}") for each in ("mean", "std"))
    if not (mean and std) and source != "pretrained":
        if found.options.get("width", 0) >= _NARROWEST_PUBLISHED:
            raise Refusal(
                f'{source} does not say how its input is normalised. Put its model card\'s "mean" and "std" in a '
                f"config.json beside it, or name its folder as one of {', '.join(cards.CARDS)}."
            )
        log.warning("%s does not say how its input is normalised, so ImageNet's mean and std are used.", source)
    found.options.update(mean=mean or IMAGENET_MEAN, std=std or IMAGENET_STD)
    return found


def _locate(source: str, key: str) -> tuple[Path, dict[str, Any]]:
    """The weights, and what the JSON files beside them and their model card say."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= _PICKLED if (path / _PICKLED).is_file() and not (path / _SAFE).is_file() else _SAFE
    if path.is_file():
        folders = path.absolute().parents  # in the hub's cache, the name is two folders further up
        names = [path.stem, folders[0].name, *([folders[2].name] if path.absolute().match("snapshots/*/*") else [])]
    else:
        names = [card.repository if (card := cards.card_for(source)) else source]
        if names[0].count("/") != 1 or source.startswith(("/", ".", "~")) or path.suffix in (".safetensors", *_PICKLES):
            raise Refusal(
                f"{key}: there is no file {path}. Give a .safetensors file, a name such as timm/NAME, or one of "
                f"{', '.join(cards.CARDS)}."
            )
        if any(source == each.pretrained for each in registry.ARCHITECTURES.values()):
            return download.from_hub(source, _SAFE, f"set {key} to the file"), registry.USUAL_CONFIGS.get(
                source, _IMAGENET
            )
        path = _downloaded(names[0], key)
    config: dict[str, Any] = {}
    for beside in (path.with_name("config.json"), path.with_name("preprocessor_config.json")):
        config |= read_json(beside) if beside.is_file() else {}
    told = next(filter(None, map(cards.stated, names)), {})
    heads = config.get("num_attention_heads") or config.get("model_args", {}).get("num_heads")
    return path, config | config.get("pretrained_cfg", {}) | told | ({"num_attention_heads": heads} if heads else {})


def _downloaded(repository: str, key: str) -> Path:
    mend = f"set {key} to a folder with its config.json and weights"
    if card := cards.card_for(repository):
        log.info("%s is under %s.", repository, card.licence)
    if "model_type" in read_json(download.from_hub(repository, "config.json", mend)):  # from transformers
        with contextlib.suppress(download.Absent):
            download.from_hub(repository, "preprocessor_config.json", mend)
    with contextlib.suppress(download.Absent):
        return download.from_hub(repository, _SAFE, mend)
    _need_torch(f"{repository} has no {_SAFE}, and a {_PICKLED}")  # before gigabytes are downloaded
    return download.from_hub(repository, _PICKLED, mend)


def _unpickled(path: Path) -> dict[str, np.ndarray]:
    """Only through the loader that runs no code from the file."""
    _need_torch(str(path))
    import torch

    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        return {name: each.float().numpy() for name, each in tensors.get("state_dict", tensors).items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise Refusal(f"{path} is damaged, or holds more than a model's tensors. Save those as safetensors.") from None


def _need_torch(what: str) -> None:
    if not importlib.util.find_spec("torch"):
        raise Refusal(
            f"{what} is not a safetensors file, and only PyTorch can read it. Install torch, or convert it with "
            f"safetensors.torch.save_file(torch.load('{_PICKLED}', weights_only=True), '{_SAFE}')."
        )
