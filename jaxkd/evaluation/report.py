"""report.html: one file that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jinja2
import numpy as np
from ml_collections import ConfigDict

from jaxkd.classifier import Classifier
from jaxkd.config import flatten
from jaxkd.data.dataset import Dataset
from jaxkd.data.resize import conform
from jaxkd.data.tiles import Tile
from jaxkd.data.views import Views
from jaxkd.evaluation import plots
from jaxkd.files import write_text
from jaxkd.methods import METHODS
from jaxkd.methods.base import Batch, Method

_SAMPLES = 8
_MISTAKES = 16


def write_report(
    target: Path,
    results: dict[str, Any],
    scored: Sequence[Tile],
    classes: Sequence[str],
    probabilities: np.ndarray,
    training: dict[str, Any] | None = None,
) -> None:
    """`training` is from `training_part`, where the scores are a run's own."""
    write_page(
        target,
        results=results,
        reliability=plots.reliability(results["calibration"]["bins"]) if len(probabilities) else None,
        mistakes=_mistakes(scored, classes, probabilities),
        training=training,
    )


def write_page(target: Path, template: str = "report.html", **contents: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxkd.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}"
    write_text(target, pages.get_template(template).render(**contents))


def training_part(
    config: ConfigDict, phases: list[dict[str, Any]], log: list[dict[str, Any]], model: Classifier, dataset: Dataset
) -> dict[str, Any]:
    return {
        "synthetic": (config.data.path or config.data.public) == "synthetic",
        "settings": flatten(config.to_dict()),
        "curves": plots.curves(log, phases) if log else None,
        "samples": _samples(config, model, dataset, [METHODS[each["method"]] for each in phases if each["steps"]]),
        "stain": model.preprocessing.stain,
    }


def _mistakes(tiles: Sequence[Tile], classes: Sequence[str], probabilities: np.ndarray) -> list[dict[str, Any]]:
    wrong = [(tile, row) for tile, row in zip(tiles, probabilities, strict=True) if classes[row.argmax()] != tile.label]
    return [
        {
            "tile": tile,
            "picture": plots.picture(tile.pixels()),
            "predicted": classes[row.argmax()],
            "confidence": row.max(),
        }
        for tile, row in sorted(wrong, key=lambda pair: -pair[1].max())[:_MISTAKES]
    ]


def _samples(config: ConfigDict, model: Classifier, dataset: Dataset, methods: list[Method]) -> dict[str, list[str]]:
    """Rows of pictures: a few training tiles, taking the classes in turn, and what training made of them."""
    rows = dataset.classes_in_turn(_SAMPLES)
    tiles, size = dataset.store.take(rows), model.preprocessing.input_size
    pictures: dict[str, Any] = {
        "Tile": [conform(dataset.store.tiles[row].pixels(), dataset.store.size) for row in rows]
    }
    if model.preprocessing.stain:
        pictures["Stain normalised"] = tiles
    if methods:
        draw = jax.jit(Batch.of, static_argnums=(0, 4))
        batch = jax.device_get(draw(Views(**config.views), jax.random.key(config.seed), tiles, rows, size))
        pictures["Global view"] = batch.global_view
        if any(method.crops for method in methods):
            pictures["Local view"] = batch.local_views[0]
    labels = [dataset.store.tiles[row].label for row in rows]
    return {"labels": labels} | {name: [plots.picture(each) for each in row] for name, row in pictures.items()}
