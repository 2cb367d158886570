"""The model card, for whoever is handed a `model/` folder. It has counts, and no path, slide or patient."""

import datetime
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.evaluation.metrics import headline
from jaxkd.experiment.plan import Plan, is_solved
from jaxkd.models.cards import licence_of
from jaxkd.models.registry import ARCHITECTURES


def model_card(model: Classifier, plan: Plan, dataset: Dataset, results: Mapping[str, Any]) -> str:
    tiles, (height, width) = dataset.tiles("train"), model.tile_size
    groups = len({tile.group for tile in tiles} - {""})
    source = f"{groups} slide(s) or patient(s)" if groups else "an unknown number of slides"
    made_up = " They are synthetic textures, and not tissue." * ((plan.data.path or plan.data.public) == "synthetic")
    scale = f"{model.mpp:.4g} µm/px" if model.mpp else "an unknown µm/px"
    stain = f", normalised by {own.method.capitalize()}'s method" if (own := model.preprocessing.stain) else ""
    recalls = {name: each["recall"] for name, each in results.get("per_class", {}).items()}
    lines = [
        "# A tissue classifier",
        "",
        f"A `{model.architecture}` model, trained by `{results['method']}` with jaxkd "
        f"{results['version']} on {datetime.date.today()}. It is for research, not diagnosis.",
        f"It takes tiles of {width}×{height} px at {scale}{stain}. Open it with `jaxkd predict` or `jaxkd.load`.",
        "",
        "## What it learnt from",
        "",
        f"{len(tiles)} labelled tiles from {source}, and {dataset.counts['unlabelled']} unlabelled ones.{made_up}",
        "",
        "| Class | Labelled tiles | Recall |",
        "|---|---|---|",
        *(
            f"| {_as_text(name)} | {len(rows)} | {'–' if recalls.get(name) is None else f'{recalls[name]:.1%}'} |"
            for name, rows in zip(model.classes, dataset.by_class, strict=True)
        ),
        "",
        "## Its score",
        "",
        _score(dataset, results),
        "",
        "## The weights that it started from",
        "",
        *dict.fromkeys(_weights(plan)),
    ]
    return "\n".join(lines) + "\n"


def _score(dataset: Dataset, results: Mapping[str, Any]) -> str:
    if results["accuracy"] is None:
        return "It has none, since no tiles were held out."
    if results["folds"]:
        how = f"cross-validated {results['folds']}"
    else:
        trained, tested = ([tile.origins for tile in dataset.tiles(side)] for side in ("train", "test"))
        shared = set[str]().union(*trained) & set[str]().union(*tested)
        slides = "share slides" if shared else "share no slide" if all(trained + tested) else "may share slides"
        how = f"on {len(tested)} test tiles, which {slides} with the training tiles"
    return (
        f"Accuracy is {headline(dict(results))}, {how}. It was measured in {results['precision']}. "
        "Expect less on slides, scanners and stains that it has not seen."
    )


def _weights(plan: Plan) -> Iterator[str]:
    for spec in plan.models.values():
        if spec.saved:
            yield "- A saved teacher, which had tiles and weights of its own: see its card."
        elif spec.weights == "random" and not is_solved(spec.name):
            yield "- Random weights."
        else:
            usual = spec.name if spec.weights == "pretrained" else spec.weights
            for name in plan.texture.sources if is_solved(spec.name) else [usual]:
                known = licence_of(ARCHITECTURES[name].pretrained or "" if name in ARCHITECTURES else name)
                yield (
                    "- `{}`: {}.".format(*known) if known else "- Weights that its maker gave, under their own licence."
                )


def _as_text(name: str) -> str:
    return re.sub(r"([\\`*_|<>&\[\]!~])", r"\\\1", name)
