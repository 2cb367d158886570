"""KD-CTCNet: small crops learn to name the class that the whole tile was given. That needs no label."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy, focal


def local_global(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    whole_key, crops_key = jax.random.split(key)
    whole, stats = models.student.whole(batch.global_view, whole_key)
    crops, _ = models.student.over_crops(stats, batch.local_views, crops_key)
    labelled = batch.labels >= 0
    weight = labelled / jnp.maximum(labelled.mean(), 1e-9)  # so that a mean is over the labelled tiles
    main = weight * cross_entropy(whole, batch.labels)
    gamma = jnp.where(settings["tiles_per_class"] <= settings["focal_up_to"], settings["focal_gamma"], 0)
    sure = jax.nn.softmax(whole).max(-1) >= settings["local_confidence"]
    distill = sure * focal(crops, whole.argmax(-1), gamma)
    loss = (main.mean() + settings["local_weight"] * distill.mean()) / 2
    return Outcome(loss, stats, {"main": main, "distill": distill, "accuracy": weight * correct(whole, batch.labels)})
