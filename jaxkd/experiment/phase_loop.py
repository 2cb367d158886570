"""The phase loop: runs each phase in turn, keeps its model, and scores it."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from jaxkd.classifier.model import Classifier
from jaxkd.classifier.precision import with_graphs
from jaxkd.classifier.storage import load, save
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.dataset import SCORED, Dataset
from jaxkd.evaluation import metrics
from jaxkd.experiment.plan import MODEL, ClosedFormPhase, Phase, Plan
from jaxkd.fewshot.fitting import fit_texture
from jaxkd.hardware import hosts
from jaxkd.support.files import read_json, write_json
from jaxkd.support.trees import read_tensors, write_tensors

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Finished:
    phase: Phase
    model: Classifier
    taught_by: str | None
    # By side of the split. Those of `train` are cross-validated, and only a closed-form phase has them.
    verdicts: dict[str, Verdicts]
    scores: dict[str, dict[str, Any]]


def run_phases(plan: Plan, starting: dict[str, Classifier], dataset: Dataset, workdir: Path) -> list[Finished]:
    """A phase that finished in an earlier start is only read."""
    history, models = [], dict(starting)
    for phase in plan.phases:
        learner, teacher = models[phase.learner], models[phase.taught_by] if phase.taught_by else None
        taught_by, folder = teacher.architecture if teacher else None, workdir / "phases" / str(phase.number)
        how = f"{phase.method_name}, {phase.steps} steps" if phase.steps else "in closed form"
        log.info(
            "Phase %d: %s learns from %s (%s).", phase.number, learner.architecture, taught_by or "the labels", how
        )
        if hosts.anywhere(not (folder / "model").exists()):
            hosts.on_first(save, _learn(phase, learner, teacher, dataset, workdir, folder), folder / "model")
        model = models[phase.learner] = load(folder / "model")
        history.append(Finished(phase, model, taught_by, *_scored(phase, model, dataset, folder)))
        reached = history[-1].scores["validation"].get("accuracy", -1)
        if phase.learner == MODEL and plan.target is not None and reached >= plan.target:
            log.info("The validation target is met.")
            break
    return history


def _learn(
    phase: Phase, learner: Classifier, teacher: Classifier | None, dataset: Dataset, workdir: Path, folder: Path
) -> Classifier:
    if isinstance(phase, ClosedFormPhase):
        fitted = fit_texture(phase.settings, learner, dataset)
        hosts.on_first(_write, folder / "train.safetensors", fitted.held_out)
        hosts.on_first(write_json, folder / "folds.json", fitted.told)
        return fitted.model
    from jaxkd.training.loop import run_steps  # optax and orbax take seconds to import

    model = run_steps(phase.lesson, learner, teacher, dataset, workdir)
    return with_graphs(model, dataset, int8=phase.learner == MODEL)


def _scored(
    phase: Phase, model: Classifier, dataset: Dataset, folder: Path
) -> tuple[dict[str, Verdicts], dict[str, dict[str, Any]]]:
    verdicts = {"train": _read(folder / "train.safetensors")} if isinstance(phase, ClosedFormPhase) else {}
    for side in SCORED:
        if hosts.anywhere(not (path := folder / f"{side}.safetensors").exists()):
            hosts.on_first(_write, path, model.judge_stored(dataset.store, dataset.rows(side)))
        verdicts[side] = _read(path)
    scores = {side: metrics.score(dataset.tiles(side), model.classes, each) for side, each in verdicts.items()}
    if "train" in scores:
        scores["train"] |= read_json(folder / "folds.json")
    for side in filter(scores.get, scores):
        kind = f"cross-validated ({scores[side]['folds']})" if side == "train" else side
        log.info(
            "Phase %d: %s, %s accuracy %s.", phase.number, model.architecture, kind, metrics.headline(scores[side])
        )
    return verdicts, scores


def _write(path: Path, verdicts: Verdicts) -> None:
    write_tensors(path, {"probabilities": verdicts.probabilities, "bare": verdicts.bare})


def _read(path: Path) -> Verdicts:
    return Verdicts.of(**read_tensors(path))  # type: ignore[arg-type]
