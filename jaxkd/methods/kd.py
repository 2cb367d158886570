"""Distillation at a temperature (Hinton et al., 2015): normal, reverse or self, by the choice of teacher."""

from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy, softened_divergence


def distil(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    assert batch.teacher_logits is not None
    return towards(batch.teacher_logits, models, batch, key, settings)


def towards(teacher_logits: Array, models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    logits, stats = models.student.whole(batch.global_view, key)
    main = cross_entropy(logits, batch.labels)
    distill = softened_divergence(logits, teacher_logits, settings["temperature"])
    loss = (1 - settings["alpha"]) * main.mean() + settings["alpha"] * distill.mean()
    return Outcome(loss, stats, {"main": main, "distill": distill, "accuracy": correct(logits, batch.labels)})
