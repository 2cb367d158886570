"""The runs that a sweep is made of."""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxkd.config.loading import load_config
from jaxkd.experiment.plan import is_solved, plan, teachers_schedule
from jaxkd.methods.registry import BILATERAL, METHODS
from jaxkd.support import tables
from jaxkd.support.errors import Refusal, choose
from jaxkd.support.files import read_text

MOST_CELLS = 10_000
_LISTS = ("train_list", "test_list")


def _as_model(config: ConfigDict) -> dict[str, Any]:
    """Puts the teacher in the model's place, with the settings that it has as a teacher."""
    teacher = config.teacher
    return {
        "model.name": teacher.name,
        "model.weights": teacher.weights,
        "model.input_size": teacher.input_size or config.model.input_size,
        **{f"train.{key}": value for key, value in teachers_schedule(config).items()},
    }


def _from_itself(config: ConfigDict) -> dict[str, Any]:
    teacher = {f"teacher.{key}": config.model[key] for key in ("name", "weights", "input_size")}
    differing = [key for key, value in teachers_schedule(config).items() if value != config.train[key]]
    first = {f"phases.0.{key}": config.train[key] for key in ("steps", *differing)}
    return teacher | first | {"method": "kd"}


def _reverse(config: ConfigDict) -> dict[str, Any]:
    return _as_model(config) | _from_itself(config) | {"loss.alpha": config.loss.reverse_alpha}


# Rows of the papers' tables that are more than a choice of `method`.
VARIANTS: dict[str, Callable[[ConfigDict], dict[str, Any]]] = {
    "scratch": lambda config: {"method": "finetune", "model.weights": "random"},
    "teacher_alone": lambda config: {"method": "finetune", "teacher.name": "", **_as_model(config)},
    "reverse_kd": _reverse,
    "self_kd": _from_itself,
    "longer": lambda config: {
        "method": "finetune",
        "teacher.name": "",
        "train.steps": config.train.steps * -(-config.bilateral.phases // 2),
    },
    "texture": lambda config: {"method": "fewshot", "model.name": "texture"},
}


@dataclasses.dataclass(frozen=True)
class Cell:
    method: str
    percent: str
    seed: int
    folder: Path
    config: ConfigDict = dataclasses.field(compare=False)

    @property
    def title(self) -> str:
        return f"{self.method} at {self.percent}%, seed {self.seed}"

    @property
    def finished(self) -> bool:
        return (self.run / "results.json").exists() and not self.failure.exists()

    @property
    def run(self) -> Path:
        """Its own folder, or that of a cell whose fraction comes to the same tiles."""
        return self.folder.with_name(read_text(self.same_as).strip()) if self.same_as.exists() else self.folder

    @property
    def same_as(self) -> Path:
        return self.folder / "same_as.txt"

    @property
    def failure(self) -> Path:
        return self.folder / "failed.txt"


def cells_of(config: ConfigDict, workdir: Path) -> list[Cell]:
    """The methods come innermost, so that a sweep cut short has whole comparisons."""
    methods = dict.fromkeys(name.strip() for name in (config.sweep.methods or config.method).split(",") if name.strip())
    fractions = dict.fromkeys(config.sweep.fractions or (config.data.fraction,))
    seeds = dict.fromkeys(map(int, config.sweep.seeds or (config.seed,)))
    if not 0 < len(methods) * len(fractions) * len(seeds) <= MOST_CELLS:
        raise Refusal(f"A sweep has from 1 to {MOST_CELLS:,} cells. Change sweep.methods, fractions or seeds.")
    if config.data.train_list and len(fractions) > 1 and "{percent}" not in config.data.train_list:
        raise Refusal("data.train_list is the same for every fraction. Put {percent} in it, or sweep one fraction.")
    tabled = any(
        Path(each).suffix.lower() in tables.SUFFIXES for each in config.data.path.split("\n")
    )  # may hold a split
    if not tabled and not any(config.data[key] for key in ("test_share", "test_list", "test_path", "folds")):
        raise Refusal("A sweep scores its cells on the same test tiles. Set data.test_share, or data.folds.")
    cells = []
    for fraction, seed, method in itertools.product(fractions, seeds, methods):
        choose(dict.fromkeys([*METHODS, BILATERAL, *VARIANTS]), method, "method (sweep.methods)")
        percent = f"{100 * fraction:g}"
        changes = {"seed": seed, "data.fraction": fraction}
        for key in _LISTS:
            changes[f"data.{key}"] = config.data[key].replace("{percent}", percent).replace("{seed}", str(seed))
        changes |= VARIANTS[method](config) if method in VARIANTS else {"method": method}
        if method in METHODS and not METHODS[method].taught:
            changes["teacher.name"] = ""
        own = load_config(config, changes)
        if own.data.unlabelled and not plan(without_pool := load_config(own, {"data.unlabelled": ""})).pool_size:
            own = without_pool
        if is_solved(own.model.name) and own.method != "fewshot":
            raise Refusal(f"A texture model cannot learn by {method}. Set model.name to a network, and add texture.")
        plan(own)  # so that a mistake is refused now, and not hours in
        cells.append(Cell(method, percent, seed, workdir / "cells" / f"{method}-{percent}-{seed}", own))
    return cells
