"""Hybrid blocks: at each step, each stage is by chance the student's or the frozen teacher's.

Stages are paired by their strides or, where the stems differ, from the last one back.
The student's share rises linearly to 1.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.images.resample import resize
from jaxkd.methods.base import Batch, Bound, Models, Outcome, Settings
from jaxkd.methods.losses import correct, cross_entropy
from jaxkd.support.trees import Tree


def hybrid_blocks(models: Models, batch: Batch, key: Array, settings: Settings) -> Outcome:
    student, teacher, adapters = models
    assert teacher
    paths_key, head_key = jax.random.split(key)
    share = settings["hybrid_start"] + (1 - settings["hybrid_start"]) * settings["progress"]
    own_path = jax.random.bernoulli(paths_key, share, (student.network.stages,))
    maps, stats = student.whole_inputs(batch.global_view), student.variables["batch_stats"]
    theirs, ours = _shapes(teacher), _shapes(student)
    for stage, other in _pairs(student, teacher):
        own, stats = student.apply("stage", stage, maps, stats=stats)
        if other is not None:
            if stage == other == 0:
                entering = teacher.whole_inputs(batch.global_view)
            else:
                entering = _adapt(maps, adapters[f"into{stage}"], theirs[other])
            lent = _adapt(teacher.apply("stage", other, entering)[0], adapters[f"from{stage}"], ours[stage + 1])
            own = jnp.where(own_path[stage], own, lent)
        maps = own
    logits, _ = student.apply("head", maps, key=head_key)
    measured = {"accuracy": correct(logits, batch.labels), "student_stages": own_path.astype(jnp.float32)}
    return Outcome(cross_entropy(logits, batch.labels).mean(), stats, measured)


def make_adapters(models: Models, key: Array) -> Tree:
    """1×1 convolutions into and out of each of the teacher's stages: the identity where widths are equal."""
    assert models.teacher
    theirs, ours = _shapes(models.teacher), _shapes(models.student)
    widths = {}
    for stage, other in _pairs(models.student, models.teacher):
        if other is not None:
            widths[f"from{stage}"] = theirs[other + 1][-1], ours[stage + 1][-1]
            if stage or other:
                widths[f"into{stage}"] = ours[stage][-1], theirs[other][-1]
    draw = jax.nn.initializers.lecun_normal()
    return {
        name: jnp.eye(shape[0]) if shape[0] == shape[1] else draw(jax.random.fold_in(key, number), shape)
        for number, (name, shape) in enumerate(widths.items())
    }


def _pairs(student: Bound, teacher: Bound) -> list[tuple[int, int | None]]:
    ours, theirs = (round(each.size[0] / _shapes(each)[1][0]) for each in (student, teacher))
    extra = 0 if ours == theirs else teacher.network.stages - student.network.stages
    others = range(teacher.network.stages)
    return [(stage, stage + extra if stage + extra in others else None) for stage in range(student.network.stages)]


def _shapes(model: Bound) -> list[tuple[int, ...]]:
    """The shape of the maps before the first stage, and after each."""
    maps = [jax.ShapeDtypeStruct((2, *model.size, 3), model.dtype)]
    for stage in range(model.network.stages):
        maps.append(jax.eval_shape(functools.partial(model.apply, "stage", stage), maps[-1])[0])
    return [each.shape[1:] for each in maps]


def _adapt(maps: Array, matrix: Array, shape: tuple[int, ...]) -> Array:
    return (resize(maps, (shape[0], shape[1])) @ matrix).astype(maps.dtype)
