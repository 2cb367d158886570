"""How a frozen teacher's answers reach the step."""

import contextlib
from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.models.convolution import portable
from jaxkd.runtime.builder import Untranslatable
from jaxkd.runtime.graph import to_onnx
from jaxkd.runtime.session import runner
from jaxkd.support.threads import CORES, ahead
from jaxkd.support.trees import Tree
from jaxkd.training.step import Recipe

Teach = Callable[[np.ndarray, Array, Array, int], np.ndarray | None]  # from a step's rows, tiles, key and number


def teaching(
    recipe: Recipe, teacher: Classifier | None, dataset: Dataset, rows: np.ndarray, mesh: Mesh
) -> tuple[Tree | None, Teach]:
    """The teacher's variables, if the step needs them, and what gives its answer if it runs outside the step."""
    if teacher and recipe.method.memorised:
        logits = np.zeros((len(dataset.sides), len(dataset.classes)), np.float32)
        logits[rows] = np.log(teacher.judge_stored(dataset.store, rows).probabilities + 1e-12)
        return None, lambda batch_rows, *_: logits[batch_rows]
    if teacher and jax.default_backend() == "cpu" and mesh.size == 1 and not recipe.method.convolutional:
        with contextlib.suppress(Untranslatable):
            teach = _in_onnx_runtime(recipe, teacher.variables, (*dataset.store.scale.working_size, 3))
            return teacher.variables if recipe.method.hinted else None, teach
    return teacher.variables if teacher else None, lambda *_: None


def _in_onnx_runtime(recipe: Recipe, variables: Tree, shape: tuple[int, ...]) -> Teach:
    """The step draws the same view again from the same key, which costs less than handing it over."""
    assert recipe.teacher
    frozen = recipe.teacher.bound(np.dtype(np.float32), jax.tree.map(np.asarray, variables), train=False)
    view = jax.jit(lambda tiles, key, number: recipe.batch(tiles, tiles[:, 0, 0, 0], key, number)[0].global_view)
    example = jax.eval_shape(view, np.zeros((1, *shape), np.uint8), jax.random.key(0), 0)
    with portable():
        graph = to_onnx(
            lambda views: recipe.asked_of(frozen, views), {"views": np.zeros(example.shape[1:], np.float32)}, "answer"
        )
    run = runner(graph.SerializeToString())

    def teach(_: np.ndarray, tiles: Array, key: Array, number: int) -> np.ndarray:
        views = np.asarray(view(tiles, key, number))
        return np.concatenate(list(ahead(run, np.array_split(views, min(len(views), 2 * CORES)), CORES, CORES)))

    return teach
