"""Nested dictionaries of arrays, and their files. JAX has the like, but prediction on a CPU does not import it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jaxkd.support.errors import Refusal
from jaxkd.support.files import atomically

Tree = dict[str, Any]


def flatten(tree: Mapping[str, Any], separator: str, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, separator, f"{prefix}{name}{separator}") if nested else {f"{prefix}{name}": value}
    return flat


def unflatten(flat: Mapping[str, Any], separator: str) -> Tree:
    tree: Tree = {}
    for path, value in flat.items():
        *parents, name = path.split(separator)
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def digest(tree: Tree) -> str:
    hashed = hashlib.sha256()
    for _, leaf in sorted(flatten(tree, "\0").items()):
        hashed.update(np.ascontiguousarray(leaf).data)
    return hashed.hexdigest()


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise Refusal(f"{path} is damaged or is not a safetensors file ({error}). Supply a whole one.") from None


def write_tensors(target: Path, tensors: Mapping[str, Any]) -> None:
    with atomically(target) as draft:
        draft.write_bytes(safetensors.numpy.save({name: np.array(each, order="C") for name, each in tensors.items()}))
