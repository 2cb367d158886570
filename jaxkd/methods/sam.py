"""Self-boosting attention (Shu et al., 2022): maps that know no class learn to look where the true class's does."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.methods.base import Batch, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy, softened_divergence
from jaxkd.support.trees import Tree

MAPS, TEMPERATURE = 16, 0.4


def self_boosting(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    student, own = models.student, models.own
    maps, stats = student.apply("features", student.whole_inputs(batch.global_view))
    logits, _ = student.apply("head", maps, key=key)

    def true_logits(maps: Array) -> Array:
        found = student.network.bind(student.variables).head(maps)
        return jnp.sum(found * jax.nn.one_hot(batch.labels, found.shape[-1]))

    maps = maps.astype(jnp.float32)
    # Under a linear head, this sum of gradients is the true class's weights.
    class_weights = jax.grad(true_logits)(maps).sum((1, 2), keepdims=True)
    activation = jax.lax.stop_gradient(jax.nn.relu((maps * class_weights).sum(-1)))
    attention = (jax.nn.standardize(maps @ own["kernel"], (0, 1, 2)) * own["scale"] + own["bias"]).max(-1)
    learnt, wanted = (each.reshape(len(maps), -1) for each in (attention, activation))
    main, boost = cross_entropy(logits, batch.labels), softened_divergence(learnt, wanted, TEMPERATURE) / TEMPERATURE**2
    measured = {"main": main, "attention": boost, "accuracy": correct(logits, batch.labels)}
    return Outcome(main.mean() + settings["attention_weight"] * boost.sum(), stats, measured)


def make_attention(models: Models, key: Array) -> Tree:
    """A 1×1 convolution and its BatchNorm, which only ever runs on a batch's own statistics."""
    student = models.student
    images = jax.ShapeDtypeStruct((2, *student.size, 3), student.dtype)
    width = jax.eval_shape(lambda x: student.apply("features", x)[0], images).shape[-1]
    kernel = jax.nn.initializers.lecun_normal()(key, (width, MAPS))
    return {"kernel": kernel, "scale": jnp.ones(MAPS), "bias": jnp.zeros(MAPS)}
