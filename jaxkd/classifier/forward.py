"""A model's two halves as JAX functions, which are the reference for every faster form."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxkd.images import stain
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.images.resample import resize
from jaxkd.models.convolution import portable
from jaxkd.models.network import Network
from jaxkd.models.registry import ARCHITECTURES
from jaxkd.support import trees
from jaxkd.support.cache import key_of
from jaxkd.support.trees import Tree


@dataclasses.dataclass(frozen=True)
class Forward:
    network: Network
    preprocessing: Preprocessing
    variables: Tree

    def embed(self, variables: Tree, tiles: jax.Array, dtype: DTypeLike = jnp.float32) -> jax.Array:
        """From uint8 tiles at the working size to their features."""
        return self.network_features(variables, self.normalised(tiles), dtype)

    def normalised(self, tiles: jax.Array) -> jax.Array:
        target = self.preprocessing.stain
        return jax.vmap(functools.partial(stain.normalise, target))(tiles) if target else tiles

    def network_features(self, variables: Tree, tiles: jax.Array, dtype: DTypeLike = jnp.float32) -> jax.Array:
        bound = self.network.bind(variables)
        with portable():
            return bound.pool(bound.features(bound.normalise(resize(tiles, self.preprocessing.input_size), dtype)))

    def head(self, variables: Tree, features: jax.Array) -> jax.Array:
        """From features to probabilities."""
        return jax.nn.softmax(self.network.bind(variables).logits(features))

    def fixed(self, half: Callable[[Tree, jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
        return functools.partial(half, jax.tree.map(np.asarray, self.variables))

    @property
    def tile(self) -> np.ndarray:
        """An example of what `embed` takes a batch of."""
        return np.zeros((*self.preprocessing.working_size, 3), np.uint8)

    @property
    def backbone(self) -> Tree:
        """The variables that `embed` reads."""
        head = self.network.head_name
        return {
            kind: {name: each for name, each in own.items() if name != head} for kind, own in self.variables.items()
        }

    @functools.cached_property
    def embedding_key(self) -> str:
        """The same for two models that differ only in their heads."""
        plug_ins = sorted(each.code for each in ARCHITECTURES.values() if each.code)
        return key_of(self.network.headless(), plug_ins, self.preprocessing, trees.digest(self.backbone))
