"""The baseline: cross-entropy on whole tiles."""

from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy


def finetune(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    logits, stats = models.student.whole(batch.global_view, key)
    return Outcome(cross_entropy(logits, batch.labels).mean(), stats, {"accuracy": correct(logits, batch.labels)})
