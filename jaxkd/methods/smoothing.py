"""Label smoothing: 1−ε on the label, and ε shared among the other classes."""

from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, peaked, soft_cross_entropy


def label_smoothing(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    logits, stats = models.student.whole(batch.global_view, key)
    targets = peaked(batch.labels, logits.shape[-1], 1 - settings["smoothing"])
    return Outcome(soft_cross_entropy(logits, targets).mean(), stats, {"accuracy": correct(logits, batch.labels)})
