"""What a model saw, for its report."""

from collections.abc import Sequence
from typing import Any

import jax

from jaxkd.data.dataset import Dataset
from jaxkd.evaluation import plots
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.images.stain import normalise_cached
from jaxkd.methods.base import Batch
from jaxkd.training.lesson import Lesson

_SAMPLES = 8


def samples(dataset: Dataset, steps: Preprocessing, lessons: Sequence[Lesson]) -> dict[str, list[str]]:
    """Rows of pictures: a few training tiles, taking the classes in turn, and what training made of them."""
    rows = dataset.classes_in_turn(_SAMPLES)
    tiles = dataset.store.take(rows)
    pictures: dict[str, Any] = {"Tile": tiles}
    if steps.stain:
        pictures["Stain normalised"] = tiles = normalise_cached(steps.stain, tiles)
    if lessons:
        draw, key = jax.jit(Batch.of, static_argnums=(0, 4)), jax.random.key(lessons[0].seed)
        batch = jax.device_get(draw(lessons[0].views, key, tiles, rows, steps.input_size))
        pictures["Global view"] = batch.global_view
        if any(lesson.method.crops for lesson in lessons):
            pictures["Local view"] = batch.local_views[0]
    labels = [dataset.store.tiles[row].label for row in rows]
    return {"labels": labels} | {name: [plots.picture(each) for each in row] for name, row in pictures.items()}
