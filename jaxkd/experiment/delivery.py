"""What a finished run leaves in its workdir: the model, its predictions, its scores and a report."""

import importlib.metadata
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxkd.classifier.flag_threshold import with_known
from jaxkd.classifier.storage import save
from jaxkd.config.loading import as_stored
from jaxkd.data.dataset import Dataset
from jaxkd.evaluation import metrics
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.experiment.card import model_card
from jaxkd.experiment.phase_loop import Finished
from jaxkd.experiment.plan import MODEL, Plan
from jaxkd.experiment.pooling import Pooled
from jaxkd.support.trees import flatten
from jaxkd.training.logs import read_log

log = logging.getLogger(__name__)


def deliver(
    config: ConfigDict, plan: Plan, history: list[Finished], pooled: Pooled | None, dataset: Dataset, workdir: Path
) -> None:
    from jaxkd.evaluation import plots, report, samples  # the first step need not wait for matplotlib

    last = [each for each in history if each.phase.learner == MODEL][-1]
    model, side = last.model, "train" if "train" in last.scores and not last.scores["test"] else "test"
    tiles, verdicts, scores = dataset.tiles(side), last.verdicts[side], last.scores[side]
    if pooled:
        tiles, verdicts = pooled.tiles, pooled.verdicts
        scores = metrics.score(tiles, model.classes, verdicts) | {"folds": pooled.kind, "notes": pooled.notes}
    for note in scores.get("notes", ()):
        log.warning(note)
    results = {
        "accuracy": None,
        "folds": None,
        **scores,
        "fragility": next((each.scores["train"].get("fragility") for each in history if "train" in each.scores), None),
        "architecture": model.architecture,
        "precision": model.own_graphs.precision if model.own_graphs else "float32",
        "method": config.method,
        "version": importlib.metadata.version("jaxkd"),
        "classes": model.classes,
        "tiles": dataset.counts,
        "phases": [_summary(each) for each in history],
        "notes": dataset.notes + scores.get("notes", []),
    }
    if not (workdir / "model").exists():
        save(with_known(model, dataset), workdir / "model", model_card(model, plan, dataset, results))
    write_predictions(workdir / "predictions.csv", model.classes, tiles, verdicts)
    training = {
        "synthetic": (plan.data.path or plan.data.public) == "synthetic",
        "settings": flatten(as_stored(config), "."),
        "curves": plots.curves(rows, results["phases"]) if (rows := read_log(workdir)) else None,
        "samples": samples.samples(dataset, model.preprocessing, plan.lessons),
        "stain": model.preprocessing.stain,
    }
    report.write_report(workdir, results, tiles, verdicts, training)


def _summary(finished: Finished) -> dict[str, Any]:
    def brief(side: str) -> dict[str, Any] | None:
        scores, keys = finished.scores.get(side, {}), ("accuracy", "accuracy_interval", "balanced_accuracy", "folds")
        return {key: scores[key] for key in keys if key in scores} or None

    phase = finished.phase
    return {
        "phase": phase.number,
        "role": phase.learner,
        "architecture": finished.model.architecture,
        "method": phase.method_name,
        "taught_by": finished.taught_by,
        "steps": phase.steps,
        "cross_validation": brief("train"),
        "validation": brief("validation"),
        "test": brief("test"),
    }
