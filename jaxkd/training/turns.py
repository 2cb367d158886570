"""The phase loop: runs each phase in turn, keeps its model, and scores it."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxkd import hosts
from jaxkd.classifier import Classifier, load
from jaxkd.data.dataset import SCORED, Dataset
from jaxkd.evaluation import metrics
from jaxkd.fewshot.features import probabilities_of
from jaxkd.fewshot.teacher import solve_teacher
from jaxkd.files import atomically, read_json, write_json
from jaxkd.training.phases import MODEL, Phase

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Finished:
    phase: Phase
    architecture: str
    taught_by: str | None
    # By side of the split. Those of `train` are cross-validated, and only a solved phase has them.
    probabilities: dict[str, np.ndarray]
    scores: dict[str, dict[str, Any]]


def run_phases(phases: list[Phase], models: dict[str, Classifier], dataset: Dataset, workdir: Path) -> list[Finished]:
    """Each phase replaces its learner in `models`. One that finished in an earlier start is only read."""
    history = []
    for phase in phases:
        learner, teacher = models[phase.learner], models[phase.taught_by] if phase.taught_by else None
        taught_by, folder = teacher.architecture if teacher else None, workdir / "phases" / str(phase.number)
        log.info("%s: %s learns from %s (%s).", phase.title, learner.architecture, taught_by or "the labels", phase.how)
        if hosts.anywhere(not (folder / "model").exists()):
            hosts.on_first(_learn(phase, learner, teacher, dataset, workdir, folder).save, folder / "model")
        model = models[phase.learner] = load(folder / "model")

        probabilities = {"train": _read(folder / "train.safetensors")} if phase.solved else {}
        for side in SCORED:
            if hosts.anywhere(not (path := folder / f"{side}.safetensors").exists()):
                hosts.on_first(_write, path, probabilities_of(model, dataset.store, dataset.rows(side)))
            probabilities[side] = _read(path)
        scores = {side: metrics.score(dataset.tiles(side), model.classes, each) for side, each in probabilities.items()}
        if phase.solved:
            scores["train"] |= read_json(folder / "folds.json")
        for side in filter(scores.get, scores):
            kind = f"cross-validated ({scores[side]['folds']})" if side == "train" else side
            log.info("%s: %s, %s accuracy %s.", phase.title, model.architecture, kind, metrics.headline(scores[side]))
        history.append(Finished(phase, model.architecture, taught_by, probabilities, scores))

        target = phase.config.bilateral.target
        if phase.learner == MODEL and target is not None and scores["validation"].get("accuracy", -1) >= target:
            log.info("The validation target is met.")
            break
    return history


def _learn(
    phase: Phase, learner: Classifier, teacher: Classifier | None, dataset: Dataset, workdir: Path, folder: Path
) -> Classifier:
    if not phase.solved:
        from jaxkd.training.loop import run_steps  # optax and orbax take seconds to import

        return run_steps(phase, learner, teacher, dataset, workdir)
    solved = solve_teacher(phase.config, learner, dataset)
    hosts.on_first(_write, folder / "train.safetensors", solved.held_out)
    hosts.on_first(write_json, folder / "folds.json", {"folds": solved.folds, "notes": solved.notes})
    return solved.model


def _write(path: Path, probabilities: np.ndarray) -> None:
    with atomically(path) as draft:
        draft.write_bytes(safetensors.numpy.save({"probabilities": probabilities}))


def _read(path: Path) -> np.ndarray:
    return safetensors.numpy.load_file(path)["probabilities"]
