"""A whole run: config → tiles and a split → phases → a classifier → scores → a report."""

import logging
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from jaxkd.config.loading import ConfigSource, load_config
from jaxkd.data.dataset import Dataset
from jaxkd.data.dividing import divide, outer_folds
from jaxkd.data.gathering import gather
from jaxkd.data.notes import groups_found
from jaxkd.experiment import migration, pooling
from jaxkd.experiment import workdir as folders
from jaxkd.experiment.delivery import deliver
from jaxkd.experiment.phase_loop import run_phases
from jaxkd.experiment.plan import plan
from jaxkd.experiment.starting import Given, starting_models
from jaxkd.hardware import hosts, tuning
from jaxkd.support.errors import Refusal
from jaxkd.support.files import read_json

log = logging.getLogger(__name__)


def train(config: ConfigSource, workdir: str | Path, again: bool = True) -> dict[str, Any]:
    """Trains, scores and reports, and gives the contents of results.json. Called again, it resumes.

    If a finished run's tiles or labels have changed, it is kept in `earlier/` and a new one starts. Without
    `again` that is refused.
    """
    config, workdir = load_config(config), Path(workdir).expanduser().absolute()
    planned = plan(config)
    folders.check_config(workdir, config, planned)
    tuning.tune_process()
    given = Given.opened(planned)
    side = given.longest_side(planned)
    gathered = migration.stored_tiles(workdir, planned.data, side) or gather(planned.data, side, planned.pool_size)
    return _run(config, gathered, given, workdir, again)


def divided(config: ConfigDict, given: Given | None = None) -> Dataset:
    """The tiles that a new run would have, each on its side."""
    planned = plan(config)
    given = given or Given.opened(planned)
    gathered = gather(planned.data, given.longest_side(planned), planned.pool_size)
    return divide(gathered, planned.data, given.teacher.seen if given.teacher else None)


def _run(config: ConfigDict, gathered: Dataset, given: Given, workdir: Path, again: bool = False) -> dict[str, Any]:
    planned = plan(config)
    spec, teacher = planned.data, given.teacher
    fold_of, fold_kind = outer_folds(gathered, spec) if spec.folds and spec.fold is None else ((), "")
    dataset = migration.stored_split(workdir, gathered, spec) or divide(
        gathered, spec, teacher.seen if teacher else None
    )
    if planned.target is not None and not dataset.counts["validation"]:
        raise Refusal("bilateral.target is judged on validation tiles. Set data.validation_share, such as 0.2.")
    models = starting_models(planned, dataset, given)
    with folders.claimed(workdir, config, planned, dataset, models, again):
        if hosts.anywhere(not all((workdir / name).exists() for name in ("results.json", "report.html", "model"))):
            _announce(dataset)
            runs = [workdir / "folds" / str(fold) for fold in range(len(set(fold_of)))]
            for fold, folder in enumerate(runs):
                if hosts.anywhere(not (folder / "results.json").exists()):
                    log.info("Fold %d of %d.", fold + 1, len(runs))
                    _run(load_config(config, {"data.fold": fold}), gathered, given, folder)
                hosts.on_first(pooling.drop_models, folder)
            pooled = pooling.pooled(runs, fold_kind, dataset) if runs else None
            history = run_phases(planned, models, dataset, workdir)
            hosts.on_first(deliver, config, planned, history, pooled, dataset, workdir)
        return read_json(workdir / "results.json")


def _announce(dataset: Dataset) -> None:
    counts = ", ".join(f"{count} {side}" for side, count in dataset.counts.items() if count)
    hardware = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    log.info("%d classes; tiles: %s; devices: %s.", len(dataset.classes), counts, hardware)
    log.info(groups_found(dataset))
    for note in dataset.notes:
        log.warning(note)
