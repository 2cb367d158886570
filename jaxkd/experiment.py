"""A whole run: config → tiles and a split → phases → a classifier → scores → a report."""

import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict
from tqdm import tqdm

from jaxkd import runtime
from jaxkd import workdir as folders
from jaxkd.classifier import Classifier, load
from jaxkd.config import ConfigSource, load_config
from jaxkd.data.dataset import SCORED, Dataset
from jaxkd.data.store import in_batches
from jaxkd.evaluation import metrics, report
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.files import atomically, read_json, write_json
from jaxkd.training.logs import read_log
from jaxkd.training.loop import run_steps
from jaxkd.training.phases import MODEL, Phase, plan
from jaxkd.training.roles import cast

log = logging.getLogger(__name__)


def train(config: ConfigSource, workdir: str | Path) -> dict[str, Any]:
    """Trains, scores and reports, and gives the contents of results.json. Called again, it resumes."""
    config, workdir = load_config(config), Path(workdir).expanduser().absolute()
    phases = plan(config)
    folders.check_config(workdir, config)
    runtime.tune_process()
    models, dataset = cast(config, phases)
    with folders.claimed(workdir, config, dataset, models):
        if not all((workdir / name).exists() for name in ("results.json", "report.html", "model")):
            _introduce(dataset)
            if stain := models[MODEL].preprocessing.stain:
                dataset.store.transform(stain.cached, dataset.rows("train", *SCORED))
            history = _run_phases(phases, models, dataset, workdir)
            _deliver(config, models[MODEL], history, dataset, workdir)
        return read_json(workdir / "results.json")


def _introduce(dataset: Dataset) -> None:
    counts = ", ".join(
        f"{len(rows)} {side}" for side in ("train", *SCORED) if len(rows := dataset.rows(side))
    )
    log.info("%d classes; tiles: %s; device: %s.", len(dataset.classes), counts, jax.devices()[0].device_kind)
    for note in dataset.notes:
        log.warning(note)


def _run_phases(
    phases: list[Phase], models: dict[str, Classifier], dataset: Dataset, workdir: Path
) -> list[dict[str, Any]]:
    """The phase loop. Each phase replaces its learner in `models`, and is recorded with its scores."""
    history = []
    for phase in phases:
        teacher = models[phase.taught_by] if phase.taught_by else None
        learner, steps = models[phase.learner], phase.config.train.steps
        folder = workdir / "phases" / str(phase.number)
        how = f"from {teacher.architecture}" if teacher else "alone"
        log.info(
            "%s: %s learns %s (%s, %d steps).",
            phase.title,
            learner.architecture,
            how,
            phase.method_name,
            steps,
        )
        if not (folder / "model").exists():
            run_steps(phase, learner, teacher, dataset, workdir).save(folder / "model")
        models[phase.learner] = load(folder / "model")
        record: dict[str, Any] = {
            "phase": phase.number,
            "role": phase.learner,
            "architecture": learner.architecture,
            "method": phase.method_name,
            "taught_by": teacher.architecture if teacher else None,
            "steps": steps,
        }
        for side in SCORED:
            probabilities = _probabilities(models[phase.learner], dataset, side, folder)
            record[side] = metrics.score(dataset.tiles(side), dataset.classes, probabilities)
            if record[side]:
                log.info(
                    "%s: %s %s accuracy %s.",
                    phase.title,
                    learner.architecture,
                    side,
                    metrics.headline(record[side]),
                )
        history.append(record)
        target = phase.config.bilateral.target
        if (
            phase.learner == MODEL
            and target is not None
            and record["validation"].get("accuracy", -1) >= target
        ):
            log.info("The validation target is met.")
            break
    return history


def _probabilities(model: Classifier, dataset: Dataset, side: str, folder: Path) -> np.ndarray:
    """Kept beside the phase's model, so that a resumed run does not score it again."""
    path, rows = folder / f"{side}.safetensors", dataset.rows(side)
    if not path.exists():
        batches = dataset.store.batches(rows, model.batch_size)
        total = len(in_batches(rows, model.batch_size))
        found = model.probabilities(tqdm(batches, f"Scoring {side} tiles", total, leave=False, disable=None))
        with atomically(path) as draft:
            draft.write_bytes(safetensors.numpy.save({"probabilities": found}))
    return safetensors.numpy.load_file(path)["probabilities"]


def _deliver(
    config: ConfigDict, model: Classifier, history: list[dict[str, Any]], dataset: Dataset, workdir: Path
) -> None:
    last = [record for record in history if record["role"] == MODEL][-1]
    probabilities = _probabilities(model, dataset, "test", workdir / "phases" / str(last["phase"]))
    brief = ("accuracy", "accuracy_interval", "balanced_accuracy")
    results = {
        "accuracy": None,
        **last["test"],
        "architecture": model.architecture,
        "method": config.method,
        "classes": model.classes,
        "tiles": {side: len(dataset.rows(side)) for side in ("train", *SCORED)},
        "phases": [
            record
            | {side: {key: record[side][key] for key in brief} if record[side] else None for side in SCORED}
            for record in history
        ],
        "notes": dataset.notes,
    }
    if not (workdir / "model").exists():
        model.save(workdir / "model")
    write_predictions(workdir / "predictions.csv", dataset.tiles("test"), model.classes, probabilities)
    report.write_report(
        workdir / "report.html", config, results, read_log(workdir), model, dataset, probabilities
    )
    write_json(workdir / "results.json", results)
