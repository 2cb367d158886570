"""The `+ sampling` baseline: one branch, in which half of the tiles give way to an enlarged crop of themselves."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.finetune import finetune


def sampling(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    assert batch.enlarged_view is not None
    swap_key, whole_key = jax.random.split(key)
    swapped = jax.random.bernoulli(swap_key, 0.5, (len(batch.labels), 1, 1, 1))
    mixed = jnp.where(swapped, batch.enlarged_view, batch.global_view)
    return finetune(models, batch._replace(global_view=mixed), whole_key, settings)
