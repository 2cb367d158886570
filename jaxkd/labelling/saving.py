"""The page's one button: an ordinary run on the labels, and then `predict` on the inputs."""

from collections.abc import Callable

from jaxkd.classifier.storage import load
from jaxkd.config.loading import as_stored
from jaxkd.experiment.run import train
from jaxkd.experiment.workdir import has_progress, set_aside
from jaxkd.labelling.project import LABELS, UNLABELLED, Project
from jaxkd.prediction.predict import predict_sorted
from jaxkd.slides.options import Options
from jaxkd.support import guard
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Unfinished


def save_model(project: Project) -> None:
    """Whatever has changed since the last one, colours and settings too, that one is kept in `earlier/`."""
    out = project.out
    made_of = key_of(as_stored(project.config), *((out / name).read_bytes() for name in (LABELS, UNLABELLED)))
    if project.memory.get("saved") != made_of and has_progress(out):
        with guard.locked(out, wait=False):
            set_aside(out)
    project.memory.keep(saved=made_of)
    train(project.config, out)


def save_maps(project: Project, report: Callable[[str], None]) -> list[str]:
    """Gives what was written, and reports each input that failed."""
    slides, maps = list(project.slides.values()), project.out / "maps"
    try:
        predict_sorted(load(project.out), slides, project.tiles, maps, Options())
    except Unfinished as error:
        for problem in error.problems[:10]:
            report(problem)
    tables = ["cohort.html", "areas.csv", "patients.csv"] if slides else ["predictions.csv"]
    return ["model/", "report.html", *(f"maps/{name}" for name in tables if (maps / name).exists())]
