"""Between our variables and PyTorch's layout, for comparing with the expected values."""

import numpy as np
from flax import traverse_util

from jaxkd.models import weights
from jaxkd.models.fetching import fetch
from tests.reference import cases


def as_torch(variables):
    def turned(path, value):
        value = np.asarray(value)
        return value.transpose(-1, -2, *range(value.ndim - 2)) if path[-1] == "kernel" else value

    flat = traverse_util.flatten_dict(variables)
    return {weights.torch_name(path): turned(path, value) for path, value in flat.items()}


def seeded_tensors(network):
    empty = traverse_util.path_aware_map(lambda _, leaf: np.empty(leaf.shape, bool), weights.shapes(network))
    return {name: cases.tensor(name, value.shape) for name, value in as_torch(empty).items()}


def pretrained_tensors(name):
    return fetch(name, "pretrained", "model.weights").tensors
