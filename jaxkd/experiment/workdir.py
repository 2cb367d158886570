"""A run's folder, which holds one run, and the finished ones that it has replaced."""

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jaxkd.classifier.model import Classifier
from jaxkd.config.defaults import FREE_ON_RESUME
from jaxkd.config.loading import as_stored, load_config
from jaxkd.data.dataset import Dataset
from jaxkd.experiment.plan import GradientPhase, Plan
from jaxkd.hardware import hosts
from jaxkd.models import registry
from jaxkd.support import guard, trees
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import read_json, write_json
from jaxkd.support.tables import read_table, write_table
from jaxkd.support.trees import flatten

log = logging.getLogger(__name__)
FORMAT = 2
_OURS = [
    "config.json",
    "split.csv",
    "metrics.jsonl",
    "checkpoints",
    "tensorboard",
    "phases",
    "folds",
    "predictions.csv",
    "results.json",
    "report.html",
    "model",
]
_COLUMNS = ("path", "label", "group", "split", "pixels")
_ELSEWHERE = "Choose another --workdir"
_MOVING = Path("earlier", ".moving")


def has_progress(workdir: Path) -> bool:
    """A start that took no step, such as one that ran out of memory, leaves nothing worth protecting."""
    log = workdir / "metrics.jsonl"
    return (log.exists() and log.stat().st_size > 0) or any(
        (workdir / each).exists() for each in ("checkpoints", "phases", "folds", "model")
    )


def check_config(workdir: Path, config: ConfigDict, plan: Plan) -> None:
    """Refuses a folder that holds another run, or files that a run would overwrite."""
    if (workdir / _MOVING).exists():
        return
    if not (workdir / "run.json").exists():
        if clashes := [name for name in _OURS if (workdir / name).exists()]:
            raise Refusal(f"{workdir} holds {some(clashes)} but is not a jaxkd run. {_ELSEWHERE}.")
        return
    if (version := (start := read_json(workdir / "run.json")).get("format", 0)) > FORMAT:
        raise Refusal(f"{workdir} has format {version}, from a later jaxkd. Upgrade jaxkd.")
    if has_progress(workdir):
        before, now = (flatten(as_stored(each), ".") for each in (load_config(workdir / "config.json"), config))
        keys = [key for key in before | now if before.get(key) != now.get(key) and not FREE_ON_RESUME.fullmatch(key)]
        if not plan.lessons:  # it takes no steps, so their settings cannot matter
            keys = [key for key in keys if key == "train.dtype" or not key.startswith(("train.", "loss.", "views."))]
        elif len(plan.lessons) == len(plan.phases):
            keys = [key for key in keys if not key.startswith("texture.")]
        if keys:
            changes = some((f"{key} was {before.get(key)!r} and is {now.get(key)!r}" for key in keys), 10)
            mend = f"{_ELSEWHERE}, or go on with --config={workdir / 'config.json'}"
            raise Refusal(f"{workdir} holds a run with another config: {changes}. {mend}.")
        if edited := [name for name, code in _plug_ins(plan).items() if start.get("code", {}).get(name, code) != code]:
            raise Refusal(f"{workdir} holds a run of {some(edited)} from before its code was changed. {_ELSEWHERE}.")


def _plug_ins(plan: Plan) -> dict[str, str]:
    """A digest of the code of each that the run uses."""
    names = [each.name for each in plan.models.values()] + plan.texture.sources
    code = {name: registry.ARCHITECTURES[name].code for name in names if name in registry.ARCHITECTURES}
    code |= {phase.method_name: phase.lesson.method.code for phase in plan.phases if isinstance(phase, GradientPhase)}
    return {name: digest for name, digest in code.items() if digest}


@contextlib.contextmanager
def claimed(
    workdir: Path, config: ConfigDict, plan: Plan, dataset: Dataset, models: Mapping[str, Classifier], again: bool
) -> Iterator[None]:
    """Holds the folder for this run: records what it starts from, or checks that against the record."""
    with contextlib.ExitStack() as held:
        hosts.on_first(lambda: held.enter_context(guard.locked(workdir, wait=False)))
        hosts.on_first(_make_way, workdir, dataset, again)
        hosts.on_first(_record_or_check, workdir, config, plan, dataset, models)
        if hosts.anywhere(not (workdir / "run.json").exists()):
            raise Refusal(f"Not every host sees {workdir}. Choose a --workdir on a file system that they share.")
        if jax.process_count() > 1 and hosts.anywhere(_differing_tiles(workdir, dataset)):
            raise Refusal("The hosts have different tiles. Give each the same data.")
        yield


def _make_way(workdir: Path, dataset: Dataset, again: bool) -> None:
    finished = all((workdir / name).exists() for name in ("results.json", "split.csv"))
    if (workdir / _MOVING).exists() or (again and finished and _differing_tiles(workdir, dataset)):
        log.info("The tiles have changed, so the earlier run is now in %s.", set_aside(workdir))


def set_aside(workdir: Path) -> Path:
    """Moves the run into a new folder of `earlier/`. If that is cut short, the next start finishes it."""
    (moving := workdir / _MOVING).mkdir(parents=True, exist_ok=True)
    for name in (*_OURS, "run.json"):
        guard.move(workdir / name, moving / name)
    taken = [int(each.name) for each in moving.parent.iterdir() if each.name.isdecimal()]
    return moving.rename(moving.with_name(str(max(taken, default=0) + 1)))


def _record_or_check(
    workdir: Path, config: ConfigDict, plan: Plan, dataset: Dataset, models: Mapping[str, Classifier]
) -> None:
    check_config(workdir, config, plan)
    # Random weights differ in their last bits between machines, and the seed already stands for them.
    given = {
        role: trees.digest(model.variables) for role, model in models.items() if plan.models[role].weights != "random"
    }
    stain = models["model"].preprocessing.stain
    start = {"format": FORMAT, "weights": given, "stain": stain.target if stain else [], "code": _plug_ins(plan)}
    if has_progress(workdir):
        if difference := _differing_tiles(workdir, dataset):
            raise Refusal(f"{workdir} holds a run on other data: {difference}. {_ELSEWHERE}.")
        _check_start(workdir, start)
        if not (workdir / "results.json").exists():  # the tiles may have moved, and predictions.csv will say where to
            write_table(workdir / "split.csv", _COLUMNS, _split_rows(dataset))
    else:
        write_json(workdir / "run.json", start)
        write_json(workdir / "config.json", as_stored(config))
        write_table(workdir / "split.csv", _COLUMNS, _split_rows(dataset))


def _check_start(workdir: Path, now: dict[str, Any]) -> None:
    before = read_json(workdir / "run.json")
    if before["format"] == 1:  # which kept no records
        guard.adopt(*(workdir / name for name in ("predictions.csv", "report.html", "results.json")))
    if changed := [role for role, key in before["weights"].items() if now["weights"][role] != key]:
        raise Refusal(f"{workdir} holds a run that began with other weights for the {changed[0]}. {_ELSEWHERE}.")
    if not np.allclose(before["stain"], now["stain"], atol=1e-2):
        raise Refusal(f"{workdir} holds a run with another image as data.stain_target. {_ELSEWHERE}.")


def _split_rows(dataset: Dataset) -> list[list[str]]:
    records = zip(dataset.store.tiles, dataset.sides, dataset.store.digests, strict=True)
    return [[tile.path, tile.label, tile.group, str(side), str(digest)] for tile, side, digest in records]


def _differing_tiles(workdir: Path, dataset: Dataset) -> str:
    def identity(row: list[str]) -> str:
        return json.dumps([cell.strip() for cell in row[1:]])

    rows = _split_rows(dataset)
    before = [[row.get(column, "") for column in _COLUMNS] for _, row in read_table(workdir / "split.csv")]
    if list(map(identity, before)) == list(map(identity, rows)):
        return ""
    shared = set(map(identity, before)) & set(map(identity, rows))
    odd = some(dict.fromkeys(row[0] for row in rows + before if identity(row) not in shared), 3)
    return f"{len(before)} tiles then and {len(rows)} now, differing in {odd or 'their order or number'}"
