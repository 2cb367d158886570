"""Distillation with no teacher (Yuan et al., 2020): its place is taken by one that is always right."""

import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.kd import towards
from jaxkd.methods.losses import peaked


def virtual_teacher(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    beliefs = peaked(batch.labels, models.student.network.classes, settings["virtual_confidence"])
    return towards(jnp.log(beliefs), models, batch, key, settings)
