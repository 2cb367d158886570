"""A run's folder, which holds one run only."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
from ml_collections import ConfigDict

from jaxkd import hosts
from jaxkd.classifier import Classifier
from jaxkd.config import flatten, load_config
from jaxkd.config.defaults import FREE_ON_RESUME
from jaxkd.data.dataset import Dataset
from jaxkd.data.tables import read_table, write_table
from jaxkd.errors import Refusal, some
from jaxkd.files import read_json, write_json
from jaxkd.models import weights

FORMAT = 1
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


class Busy(Refusal):
    """Another process holds the workdir."""


def _has_progress(workdir: Path) -> bool:
    """A start that took no step, such as one that ran out of memory, leaves nothing worth protecting."""
    log = workdir / "metrics.jsonl"
    return (log.exists() and log.stat().st_size > 0) or any(
        (workdir / each).exists() for each in ("checkpoints", "phases", "folds", "model")
    )


def check_config(workdir: Path, config: ConfigDict) -> None:
    """Refuses a folder that holds another run, or files that a run would overwrite."""
    if not (workdir / "run.json").exists():
        if clashes := [name for name in _OURS if (workdir / name).exists()]:
            raise Refusal(f"{workdir} holds {some(clashes)} but is not a jaxkd run. {_ELSEWHERE}.")
        return
    if (version := read_json(workdir / "run.json").get("format", 0)) > FORMAT:
        raise Refusal(f"{workdir} has format {version}, from a later jaxkd. Upgrade jaxkd.")
    if _has_progress(workdir):
        before, now = flatten(load_config(workdir / "config.json").to_dict()), flatten(config.to_dict())
        keys = [key for key in before | now if before.get(key) != now.get(key) and not FREE_ON_RESUME.fullmatch(key)]
        if config.model.name == before["model.name"] == "texture":  # it takes no steps, so theirs cannot matter
            keys = [key for key in keys if not key.startswith(("train.", "loss.", "views."))]
        if keys:
            changes = some((f"{key} was {before.get(key)!r} and is {now.get(key)!r}" for key in keys), 10)
            mend = f"{_ELSEWHERE}, or go on with --config={workdir / 'config.json'}"
            raise Refusal(f"{workdir} holds a run with another config: {changes}. {mend}.")


@contextlib.contextmanager
def claimed(workdir: Path, config: ConfigDict, dataset: Dataset, cast: Mapping[str, Classifier]) -> Iterator[None]:
    """Holds the folder for this run: records what it starts from, or checks that against the record."""
    with contextlib.ExitStack() as held:
        hosts.on_first(lambda: held.enter_context(_locked(workdir)))
        hosts.on_first(_record_or_check, workdir, config, dataset, cast)
        if hosts.anywhere(not (workdir / "run.json").exists()):
            raise Refusal(f"Not every host sees {workdir}. Choose a --workdir on a file system that they share.")
        if jax.process_count() > 1 and hosts.anywhere(_differing_tiles(workdir, dataset)):
            raise Refusal("The hosts have different tiles. Give each the same data.")
        yield


def _locked(workdir: Path) -> contextlib.AbstractContextManager[object]:
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise Busy(f"Another run is using {workdir}. {_ELSEWHERE}, or wait for it.") from None


def _record_or_check(workdir: Path, config: ConfigDict, dataset: Dataset, cast: Mapping[str, Classifier]) -> None:
    check_config(workdir, config)
    # Random weights differ in their last bits between machines, and the seed already stands for them.
    given = {role: weights.digest(model.variables) for role, model in cast.items() if config[role].weights != "random"}
    stain = cast["model"].preprocessing.stain
    start = {"format": FORMAT, "weights": given, "stain": stain.target if stain else []}
    if _has_progress(workdir):
        if difference := _differing_tiles(workdir, dataset):
            raise Refusal(f"{workdir} holds a run on other data: {difference}. {_ELSEWHERE}.")
        _check_start(workdir, start)
        if not (workdir / "results.json").exists():  # the tiles may have moved, and predictions.csv will say where to
            write_table(workdir / "split.csv", _COLUMNS, _split_rows(dataset))
    else:
        write_json(workdir / "run.json", start)
        write_json(workdir / "config.json", config.to_dict())
        write_table(workdir / "split.csv", _COLUMNS, _split_rows(dataset))


def _check_start(workdir: Path, now: dict[str, Any]) -> None:
    before = read_json(workdir / "run.json")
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
