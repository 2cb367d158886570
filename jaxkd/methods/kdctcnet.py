"""KD-CTCNet: small crops learn to name the class that the whole tile was given. That needs no label."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, focal, soft_cross_entropy


def local_global(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    return _towards(jax.nn.one_hot(batch.labels, models.student.network.classes), models, batch, key, settings)


def local_global_taught(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    """Over unlabelled tiles too, for which a teacher's probabilities stand in for the label."""
    assert batch.teacher_logits is not None
    guessed = jax.nn.softmax(batch.teacher_logits / settings["soft_temperature"])
    targets = jnp.where(batch.labels[:, None] < 0, guessed, jax.nn.one_hot(batch.labels, guessed.shape[-1]))
    return _towards(targets, models, batch, key, settings)


def _towards(targets: Array, models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    whole_key, crops_key = jax.random.split(key)
    whole, stats = models.student.whole(batch.global_view, whole_key)
    crops, _ = models.student.over_crops(stats, batch.local_views, crops_key)
    main = soft_cross_entropy(whole, targets)
    gamma = jnp.where(settings["tiles_per_class"] <= settings["focal_up_to"], settings["focal_gamma"], 0)
    distill = focal(crops, whole.argmax(-1), gamma)
    loss = (main.mean() + settings["local_weight"] * distill.mean()) / 2
    return Outcome(loss, stats, {"main": main, "distill": distill, "accuracy": correct(whole, targets.argmax(-1))})
