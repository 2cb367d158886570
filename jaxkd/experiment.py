"""A whole run: config → tiles and a split → phases → a classifier → scores → a report."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxkd import hosts, runtime
from jaxkd import workdir as folders
from jaxkd.classifier import Classifier
from jaxkd.config import ConfigSource, load_config
from jaxkd.crossvalidation import cross_validate
from jaxkd.data.dataset import USED, Dataset
from jaxkd.data.tiles import Tile, group_digest, slide_names
from jaxkd.evaluation.metrics import score
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.fewshot.features import pooled_features
from jaxkd.files import read_json, write_json
from jaxkd.likeness import MOST_KNOWN, Known
from jaxkd.training.logs import read_log
from jaxkd.training.phases import MODEL, plan
from jaxkd.training.roles import cast
from jaxkd.training.turns import Finished, run_phases

log = logging.getLogger(__name__)


def train(config: ConfigSource, workdir: str | Path) -> dict[str, Any]:
    """Trains, scores and reports, and gives the contents of results.json. Called again, it resumes."""
    config, workdir = load_config(config), Path(workdir).expanduser().absolute()
    phases = plan(config)
    folders.check_config(workdir, config)
    runtime.tune_process()
    models, dataset = cast(config, phases)
    with folders.claimed(workdir, config, dataset, models):
        if hosts.anywhere(not all((workdir / name).exists() for name in ("results.json", "report.html", "model"))):
            counts = ", ".join(f"{count} {side}" for side, count in dataset.counts.items() if count)
            hardware = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
            log.info("%d classes; tiles: %s; devices: %s.", len(dataset.classes), counts, hardware)
            for note in dataset.notes:
                log.warning(note)
            if stain := models[MODEL].preprocessing.stain:
                dataset.store.transform(stain.cached, dataset.rows(*USED))
            folded = (
                cross_validate(train, config, dataset, workdir) if dataset.folds and config.data.fold is None else None
            )
            history = run_phases(phases, models, dataset, workdir)
            hosts.on_first(_deliver, config, models[MODEL], history, folded, dataset, workdir)
        return read_json(workdir / "results.json")


def _deliver(
    config: ConfigDict,
    model: Classifier,
    history: list[Finished],
    folded: tuple[list[Tile], np.ndarray, list[str]] | None,
    dataset: Dataset,
    workdir: Path,
) -> None:
    from jaxkd.evaluation import report  # the first step need not wait for matplotlib

    last = [each for each in history if each.phase.learner == MODEL][-1]
    side = "train" if last.phase.solved and not last.scores["test"] else "test"
    tiles, probabilities, notes = folded or (
        dataset.tiles(side),
        last.probabilities[side],
        last.scores[side].get("notes", []),
    )
    scores = score(tiles, model.classes, probabilities) | {"folds": dataset.fold_kind} if folded else last.scores[side]
    for note in notes:
        log.warning(note)
    results = {
        "accuracy": None,
        "folds": None,
        **scores,
        "architecture": model.architecture,
        "method": config.method,
        "classes": model.classes,
        "tiles": dataset.counts,
        "phases": [_summary(each) for each in history],
        "notes": dataset.notes + notes,
    }
    if not (workdir / "model").exists():
        _with_what_it_knows(model, dataset, config.data.group_by).save(workdir / "model")
    write_predictions(workdir / "predictions.csv", model.classes, tiles, probabilities)
    training = report.training_part(config, results["phases"], read_log(workdir), model, dataset)
    report.write_report(workdir / "report.html", results, tiles, model.classes, probabilities, training)
    write_json(workdir / "results.json", results)


def _with_what_it_knows(model: Classifier, dataset: Dataset, group_by: str) -> Classifier:
    store, offered = dataset.store, dataset.rows("train", "unlabelled")
    used = offered[np.isin(store.digests[offered], list(model.learnt_from))]
    groups = model.learnt_groups.union(group_digest(name) for row in used for name in slide_names(store.tiles[row]))
    known = Known.of(pooled_features(model, store, dataset.classes_in_turn(MOST_KNOWN)))
    return dataclasses.replace(model, known=known, learnt_groups=groups, group_by=group_by)


def _summary(finished: Finished) -> dict[str, Any]:
    def brief(side: str) -> dict[str, Any] | None:
        scores = finished.scores.get(side, {})
        return {
            key: scores[key] for key in ("accuracy", "accuracy_interval", "balanced_accuracy", "folds") if key in scores
        } or None

    phase = finished.phase
    return {
        "phase": phase.number,
        "role": phase.learner,
        "architecture": finished.architecture,
        "method": phase.method_name,
        "taught_by": finished.taught_by,
        "steps": 0 if phase.solved else phase.config.train.steps,
        "cross_validation": brief("train"),
        "validation": brief("validation"),
        "test": brief("test"),
    }
