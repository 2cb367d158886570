"""Distillation over labelled and unlabelled tiles, from probabilities that the teacher gave once for each."""

from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, softened_divergence


def soft_labels(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    assert batch.teacher_logits is not None
    logits, stats = models.student.whole(batch.global_view, key)
    loss = softened_divergence(logits, batch.teacher_logits, settings["soft_temperature"]).mean()
    return Outcome(loss, stats, {"accuracy": correct(logits, batch.teacher_logits.argmax(-1))})
