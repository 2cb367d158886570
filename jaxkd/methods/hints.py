"""Hints, as in FitNets: beside the label, the student predicts the teacher's last feature map.

A teacher soon knows a few hundred labels by heart, and its logits then say no more than they do. Its features still
describe every part of every view.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.images.resample import resize
from jaxkd.methods.base import Batch, Bound, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy
from jaxkd.support.trees import Tree

_GUIDED_STAGES = 2  # the student's last
_USUAL_WIDTH = 1024


def hints(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    student, teacher, projections = models
    assert teacher and batch.teacher_maps is not None
    stages, stats = student.stage_maps(batch.global_view, key)
    logits, _ = student.apply("head", stages[-1], key=key)
    hint, errors = teacher.grid(batch.teacher_maps), []
    for maps, projection in zip(stages[-_GUIDED_STAGES:], projections.values(), strict=True):
        own = teacher.within_field(student.grid(maps))
        gain = (_USUAL_WIDTH / len(projection)) ** 0.5  # or a narrow stage's projection would learn slowly
        error = gain * _standardised(own) @ projection - _standardised(resize(hint, (own.shape[1], own.shape[2])))
        errors.append(jnp.square(error).mean((1, 2, 3)))
    main, missed = cross_entropy(logits, batch.labels), jnp.stack(errors).sum(0)
    measured = {"main": main, "hint": missed, "accuracy": correct(logits, batch.labels)}
    return Outcome(main.mean() + settings["hint_weight"] * missed.mean(), stats, measured)


def make_projections(models: Models, _: Array) -> Tree:
    """From each guided stage's channels to the teacher's. They start at zero, so as not to scramble the features."""
    assert models.teacher
    wanted, guided = _widths(models.teacher)[-1], _widths(models.student)[-_GUIDED_STAGES:]
    return {f"guided{number}": jnp.zeros((width, wanted)) for number, width in enumerate(guided)}


def _widths(model: Bound) -> list[int]:
    return [each.shape[-1] for each in jax.eval_shape(model.stage_maps, jnp.zeros((2, *model.size, 3)))[0]]


def _standardised(maps: Array) -> Array:
    """Each channel, over the batch and its places. One that is nearly dead stays small."""
    centred = maps.astype(jnp.float32) - maps.mean((0, 1, 2), dtype=jnp.float32)
    variance = jnp.square(centred).mean((0, 1, 2))
    return centred * jax.lax.rsqrt(variance + 0.01 * variance.mean() + 1e-12)
