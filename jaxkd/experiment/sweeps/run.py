"""Methods × fractions × seeds, each as an ordinary run in its own folder, and the tables that compare them."""

import contextlib
import logging
import shutil
from pathlib import Path
from typing import Any

from jaxkd.config.loading import ConfigSource, load_config
from jaxkd.experiment import run as experiment
from jaxkd.experiment.plan import plan
from jaxkd.experiment.sweeps.cells import Cell, cells_of
from jaxkd.experiment.sweeps.summary import check_outputs, summarise
from jaxkd.experiment.workdir import check_config, has_progress
from jaxkd.support.errors import Refusal, Unfinished
from jaxkd.support.files import write_text
from jaxkd.support.guard import Busy
from jaxkd.support.parts import WHOLE, Part, own_part
from jaxkd.support.tables import read_table

log = logging.getLogger(__name__)


def sweep(config: ConfigSource, workdir: str | Path, part: Part = WHOLE) -> list[dict[str, Any]]:
    """Runs the cells that are not finished, writes the tables, and gives the rows of table.csv.

    `part` (2, 3) runs the second third of the cells, and (0, 1) none. If any cell fails, the rest are run and
    then `Unfinished` is raised.
    """
    config, workdir = load_config(config), Path(workdir).expanduser().absolute()
    if (workdir / "run.json").exists():
        raise Refusal(f"{workdir} holds a single run. Choose another --workdir for the sweep.")
    cells, problems = cells_of(config, workdir), []
    mine = set(own_part(sorted(cells, key=lambda cell: cell.method), part))  # so that a machine compiles few methods
    own = [cell for cell in cells if cell in mine]
    check_outputs(workdir)
    _check_earlier_cells(cells, part[0] > 0)
    for number, cell in enumerate(own, 1):
        if not cell.finished:
            log.info("Cell %d of %d: %s.", number, len(own), cell.title)
            problems += _run(cell, cells)
            summarise(config, cells, workdir)
    rows = summarise(config, cells, workdir)
    if problems:
        raise Unfinished(problems)
    return rows


def _check_earlier_cells(cells: list[Cell], with_data: bool) -> None:
    """Refuses the whole sweep, before it writes anything, if its folder holds runs of other settings or tiles."""
    for cell in cells:
        check_config(cell.folder, cell.config, plan(cell.config))
    if with_data and (finished := [cell for cell in cells if cell.finished and cell.run == cell.folder]):
        with contextlib.suppress(Busy):
            experiment.train(finished[0].config, finished[0].folder, again=False)  # which only compares its tiles


def _twin(cell: Cell, cells: list[Cell]) -> Cell | None:
    """A finished cell of another fraction that has the same tiles, as small fractions of a small set do."""
    others = [each for each in cells if (each.method, each.seed) == (cell.method, cell.seed) and each.finished]
    if not others or cell.config.data.folds or has_progress(cell.folder):
        return None
    dataset = experiment.divided(cell.config)
    own = list(zip(dataset.store.digests, dataset.sides, strict=True))
    stored = ([(row["pixels"], row["split"]) for _, row in read_table(each.run / "split.csv")] for each in others)
    return next((each for each, split in zip(others, stored, strict=True) if split == own), None)


def _run(cell: Cell, cells: list[Cell]) -> list[str]:
    try:
        if twin := _twin(cell, cells):
            log.info("It has the tiles of %s, and so its result.", twin.title)
            write_text(cell.same_as, twin.run.name + "\n")
        elif experiment.train(cell.config, cell.folder)["accuracy"] is None:
            raise Refusal("It has no test tiles. Set data.test_share or data.folds.")
    except Busy:
        log.info("Another process has this cell.")
        return []
    except Exception as error:  # whatever one cell meets, the others may still run
        cause = " ".join((str(error) if isinstance(error, Refusal) else repr(error)).split())
        write_text(cell.failure, cause + "\n")
        log.warning("%s failed: %s", cell.title, cause)
        return [f"{cell.title} failed: {cause}"]
    cell.failure.unlink(missing_ok=True)
    shutil.rmtree(cell.folder / "checkpoints", ignore_errors=True)  # half of a cell's size, and no longer needed
    return []
