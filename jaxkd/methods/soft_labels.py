"""Distillation over labelled and unlabelled tiles, from probabilities that the teacher gave once for each."""

import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, softened_divergence


def soft_labels(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    logits, stats = models.student.whole(batch.global_view, key)
    loss = softened_divergence(logits, jnp.log(batch.labels + 1e-12), settings["soft_temperature"]).mean()
    return Outcome(loss, stats, {"accuracy": correct(logits, batch.labels.argmax(-1))})
