"""BatchNorm's statistics, taken afresh from whole tiles, which are all that a model is asked about."""

import functools
from collections.abc import Iterable

import jax
import numpy as np
from jax import Array

from jaxkd.hardware import devices
from jaxkd.models.layers import MOMENTUM
from jaxkd.support.trees import Tree
from jaxkd.training.step import Recipe

TILES = 512  # are enough to take them from


def of_whole_tiles(recipe: Recipe, variables: Tree, batches: Iterable[Array]) -> Tree:
    """`variables`, with the mean of the batches' own statistics."""
    if recipe.fixed_statistics or not variables.get("batch_stats"):
        return variables
    before = variables["batch_stats"]
    after = [jax.device_get(_after(recipe, variables, tiles)) for tiles in batches]

    def of_batches(old: np.ndarray, *new: np.ndarray) -> np.ndarray:
        """A running statistic moves a known share of the way to its batch's. A frozen one does not move."""
        return np.asarray(old + np.mean(np.subtract(new, old), 0) / (1 - MOMENTUM), np.float32)

    return variables | {"batch_stats": jax.tree.map(of_batches, before, *after)}


@functools.partial(jax.jit, static_argnums=0)
def _after(recipe: Recipe, variables: Tree, tiles: Array) -> Tree:
    return devices.at_precision(recipe.dtype)(recipe.learner(variables).whole)(tiles, jax.random.key(0))[1]
