"""The one training step. It does not know which method it runs."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from jaxkd.classifier.model import Classifier
from jaxkd.hardware import devices, memory
from jaxkd.images.resize import Size, scaled
from jaxkd.images.scale import Scale
from jaxkd.images.views import Views
from jaxkd.methods.base import Batch, Bound, Method, Models, Outcome, Settings
from jaxkd.models.convolution import compiler_options
from jaxkd.models.network import Network
from jaxkd.support.errors import Refusal
from jaxkd.support.trees import Tree
from jaxkd.training.lesson import Lesson
from jaxkd.training.optimizer import learning_rate, make_optimizer

_SMALLEST_WINDOW = 16  # pixels: a transformer's patch


class State(NamedTuple):
    params: Tree  # the `network`'s, and the method's `own`
    stats: Tree
    optimizer: Any


class Role(NamedTuple):
    """How a model takes its input: see `Bound`."""

    network: Network
    size: Size
    field: tuple[float, float] = (1, 1)

    @classmethod
    def of(cls, model: Classifier, tiles: Scale, views: Views) -> "Role":
        (tall, wide), size = tiles.tile_size, model.preprocessing.input_size
        height, width = model.scale.field(tiles.tile_size, tiles.mpp)
        if model.tile_size != tiles.tile_size:  # it keeps its longer side, and takes the field's shape
            size = scaled((height, width), max(size))
        size = views.window_in(size)
        if views.window < 1 and min(size) < _SMALLEST_WINDOW:
            raise Refusal(f"{model.architecture} would see windows under {_SMALLEST_WINDOW} px. Raise views.window.")
        return cls(model.network, size, (height / tall, width / wide))

    def bound(self, dtype: jnp.dtype, variables: Tree, train: bool) -> Bound:
        return Bound(self.network, self.size, dtype, variables, train, self.field)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that the compiled step depends on. Every number that may differ between runs is in `Settings`."""

    method: Method
    student: Role
    teacher: Role | None
    views: Views
    dtype: jnp.dtype
    optimizer: str
    nesterov: bool
    fixed_statistics: bool = False
    frozen_stages: int = 0

    @classmethod
    def of(cls, lesson: Lesson, student: Classifier, teacher: Classifier | None, tiles: Scale) -> "Recipe":
        train, views = lesson.schedule, lesson.views
        roles = Role.of(student, tiles, views), Role.of(teacher, tiles, views) if teacher else None
        dtype = devices.compute_dtype(train.dtype)
        held = train.fixed_statistics, train.frozen_stages
        return cls(lesson.method, *roles, views, dtype, train.optimizer, train.nesterov, *held)

    def learner(self, variables: Tree) -> Bound:
        bound = self.student.bound(self.dtype, variables, train=True)
        return dataclasses.replace(bound, fixed_statistics=self.fixed_statistics, frozen_stages=self.frozen_stages)

    def models(self, params: Tree, stats: Tree, teacher: Tree | None) -> Models:
        student = self.learner({"params": params["network"], "batch_stats": stats})
        frozen = self.teacher.bound(self.dtype, teacher, train=False) if self.teacher and teacher else None
        return Models(student, frozen, params.get("own", {}))

    def asked_of(self, teacher: Bound, view: Array) -> Array:
        return teacher.stage_maps(view)[0][-1] if self.method.hinted else teacher.whole(view)[0]

    def batch(self, tiles: Array, labels: Array, key: Array, number: int) -> tuple[Batch, Array]:
        """The views of step `number`, and the key that is left for the method."""
        views_key, method_key = jax.random.split(jax.random.fold_in(key, number))
        # Each model resizes this view for itself, so it is never enlarged here: that would make two resizes.
        roles = filter(None, (self.student, self.teacher))
        own = self.views.window_in((tiles.shape[1], tiles.shape[2]))
        largest = max(role.size if role.field == (1, 1) else own for role in roles)
        return Batch.of(self.views, views_key, tiles, labels, min(largest, own)), method_key


def settings_at(lesson: Lesson, step: int, tiles_per_class: float) -> dict[str, Any]:
    train = lesson.schedule
    values = {
        **lesson.loss,
        "tiles_per_class": tiles_per_class,
        "progress": step / max(1, train.steps - 1),
        "learning_rate": learning_rate(train, step),
        "head_boost": train.head_boost,
        "momentum": train.momentum,
        "weight_decay": train.weight_decay,
        "clip_norm": train.clip_norm or np.inf,
    }
    return {name: np.float32(value) for name, value in values.items()}


def initial_state(recipe: Recipe, student: Tree, teacher: Tree | None, key: Array) -> State:
    params, stats = {"network": student["params"]}, student.get("batch_stats", {})
    if recipe.method.own:
        params["own"] = recipe.method.own(recipe.models(params, stats, teacher), key)
    optimizer = make_optimizer(recipe.optimizer, recipe.nesterov, collections.defaultdict(lambda: jnp.zeros(())))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(optimizer.init, params))
    # Copies, because the step overwrites the state's buffers.
    return jax.tree.map(np.array, State(params, stats, zeros))


def gradients(
    recipe: Recipe, state: State, teacher: Tree | None, batch: Batch, key: Array, settings: Settings
) -> tuple[Tree, Outcome]:
    def loss(params: Tree) -> tuple[Array, Outcome]:
        outcome = recipe.method.loss(recipe.models(params, state.stats, teacher), batch, key, settings)
        return outcome.loss, outcome

    return jax.grad(loss, has_aux=True)(state.params)


def update(
    recipe: Recipe, state: State, teacher: Tree | None, batch: Batch, key: Array, settings: Settings
) -> tuple[State, dict[str, Array]]:
    grads, outcome = gradients(recipe, state, teacher, batch, key, settings)
    optimizer = make_optimizer(recipe.optimizer, recipe.nesterov, settings)
    changes, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
    if recipe.frozen_stages:  # or weight decay would move them
        changes = jax.tree.map(lambda change, grad: change * grad.any(), changes, grads)
    head = recipe.student.network.head_name
    changes["network"][head] = optax.tree.scale(settings["head_boost"], changes["network"][head])
    measured = {"loss": outcome.loss, "gradient_norm": optax.tree.norm(grads), **outcome.measured}
    state = State(optax.apply_updates(state.params, changes), outcome.stats, optimizer_state)
    return state, jax.tree.map(jnp.mean, measured)


def train_step(
    recipe: Recipe,
    state: State,
    teacher: Tree | None,
    tiles: Array,
    labels: Array,
    answer: Array | None,
    key: Array,
    number: int,
    settings: Settings,
) -> tuple[State, dict[str, Array]]:
    """`answer` is what was `asked_of` the teacher, if it runs outside the step."""
    batch, method_key = recipe.batch(tiles, labels, key, number)
    if answer is None and (frozen := recipe.models(state.params, state.stats, teacher).teacher):
        answer = recipe.asked_of(frozen, batch.global_view)
    batch = batch._replace(teacher_maps=answer) if recipe.method.hinted else batch._replace(teacher_logits=answer)
    return update(recipe, state, teacher, batch, method_key, settings)


@functools.lru_cache(maxsize=16)
def compiled_step(
    recipe: Recipe, tiles_shape: tuple[int, ...], mesh: Mesh
) -> Callable[..., tuple[State, dict[str, Array]]]:
    """`train_step` for a recipe, compiled at its first call however many phases use it. It consumes the state.

    The step is written for one global batch. XLA divides it among the devices, BatchNorm's sums included.
    """
    whole = devices.whole(mesh)
    program, workspace = None, 0

    def run(*arguments: Any) -> tuple[State, dict[str, Array]]:
        nonlocal program, workspace
        if program is None:
            step = jax.jit(
                devices.at_precision(recipe.dtype)(train_step),
                in_shardings=(whole, whole, devices.by_example(mesh), whole, whole, whole, whole, whole),
                out_shardings=whole,
                static_argnums=0,
                donate_argnums=1,
                compiler_options=compiler_options(),
            )
            with memory.compiling():
                program = step.lower(recipe, *arguments).compile()
            if jax.default_backend() == "cpu":
                workspace = program.memory_analysis().temp_size_in_bytes  # type: ignore[union-attr]
        memory.make_room(workspace)
        return program(*arguments)

    return run
