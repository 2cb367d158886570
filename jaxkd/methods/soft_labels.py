"""Distillation over labelled and unlabelled tiles, from probabilities that the teacher gave once for each."""

from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, soft_cross_entropy


def soft_labels(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    logits, stats = models.student.whole(batch.global_view, key)
    loss = soft_cross_entropy(logits, batch.labels).mean()
    return Outcome(loss, stats, {"accuracy": correct(logits, batch.labels.argmax(-1))})
