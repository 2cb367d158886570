"""A run's folder, which holds one run only."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
from ml_collections import ConfigDict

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
    "predictions.csv",
    "results.json",
    "report.html",
    "model",
]
_ELSEWHERE = "Choose another --workdir"


def check_config(workdir: Path, config: ConfigDict) -> None:
    """Refuses a folder that holds another run, or files that a run would overwrite."""
    if not (workdir / "run.json").exists():
        if clashes := [name for name in _OURS if (workdir / name).exists()]:
            raise Refusal(f"{workdir} holds {some(clashes)} but is not a jaxkd run. {_ELSEWHERE}.")
        return
    if (version := read_json(workdir / "run.json").get("format", 0)) > FORMAT:
        raise Refusal(f"{workdir} has format {version}, from a later jaxkd. Upgrade jaxkd.")
    if (workdir / "config.json").exists():
        before, now = flatten(load_config(workdir / "config.json").to_dict()), flatten(config.to_dict())
        keys = [key for key in before | now if before.get(key) != now.get(key) and key not in FREE_ON_RESUME]
        if keys:
            changes = some((f"{key} was {before.get(key)!r} and is {now.get(key)!r}" for key in keys), 10)
            raise Refusal(
                f"{workdir} holds a run with another config: {changes}. {_ELSEWHERE}, or set it back."
            )


@contextlib.contextmanager
def claimed(
    workdir: Path, config: ConfigDict, dataset: Dataset, cast: Mapping[str, Classifier]
) -> Iterator[None]:
    """Holds the folder for this run: records what it starts from, or checks that against the record."""
    workdir.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(workdir / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Refusal(f"Another run is using {workdir}. {_ELSEWHERE}, or wait for it.") from None
    try:
        check_config(workdir, config)
        # Random weights differ in their last bits between machines, and the seed already stands for them.
        given = {
            role: weights.digest(model.variables)
            for role, model in cast.items()
            if config[role].weights != "random"
        }
        if not (workdir / "run.json").exists():
            write_json(workdir / "run.json", {"format": FORMAT, "weights": given})
        if not (workdir / "config.json").exists():
            write_json(workdir / "config.json", config.to_dict())
        _check_tiles(workdir, dataset)
        if changed := [
            role for role, key in read_json(workdir / "run.json")["weights"].items() if given[role] != key
        ]:
            raise Refusal(
                f"{workdir} holds a run that began with other weights for the {changed[0]}. {_ELSEWHERE}."
            )
        yield
    finally:
        lock.release()


def _check_tiles(workdir: Path, dataset: Dataset) -> None:
    header = ["path", "label", "group", "split", "pixels"]
    records = zip(dataset.store.tiles, dataset.sides, dataset.store.digests, strict=True)
    rows = [[tile.path, tile.label, tile.group, str(side), str(digest)] for tile, side, digest in records]
    path = workdir / "split.csv"
    if not path.exists():
        write_table(path, header, rows)
        return

    def identity(row: list[str]) -> str:
        return json.dumps([cell.strip() for cell in row[1:]])

    before = [[row.get(column, "") for column in header] for _, row in read_table(path)]
    if list(map(identity, before)) != list(map(identity, rows)):
        shared = set(map(identity, before)) & set(map(identity, rows))
        odd = some(dict.fromkeys(row[0] for row in rows + before if identity(row) not in shared), 3)
        raise Refusal(
            f"{workdir} holds a run on other data: {len(before)} tiles then and {len(rows)} now, differing in "
            f"{odd or 'their order or number'}. {_ELSEWHERE}."
        )
