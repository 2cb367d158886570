"""The model that each role starts from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxkd.classifier.model import Classifier
from jaxkd.classifier.storage import load
from jaxkd.data.classes import OFTEN_BLANK, glass_class, not_tissue
from jaxkd.data.colours import kept_colours
from jaxkd.data.dataset import Dataset
from jaxkd.data.folders import file_tile
from jaxkd.data.store import Store
from jaxkd.experiment.plan import TEACHER, ModelSpec, Plan, is_solved
from jaxkd.fewshot.backbones import assemble, input_side
from jaxkd.images import stain
from jaxkd.images.glass import is_blank
from jaxkd.images.preprocessing import Preprocessing, Stain
from jaxkd.images.resize import scaled
from jaxkd.models.weights import starting_weights
from jaxkd.support.errors import Refusal, some
from jaxkd.support.trees import Tree

_STAIN_SAMPLE = 2000  # tiles that the target is chosen among
_GLASS_SAMPLE = 64  # of each class


class Given(NamedTuple):
    """What must be opened before the tiles are read, since it decides their size."""

    teacher: Classifier | None  # a saved one
    texture: tuple[dict[str, Any], Tree] | None  # the options and variables of its backbones

    @classmethod
    def opened(cls, plan: Plan) -> "Given":
        folder = plan.models[TEACHER].saved if TEACHER in plan.models else None
        teacher = load(folder, float32=plan.dtype == "float32") if folder else None
        if teacher and any(phase.learner == TEACHER for phase in plan.phases) and teacher.network.solved:
            raise Refusal("A texture model is solved for, and cannot take turns. Set method=fewshot.")
        return cls(teacher, assemble(plan.texture) if len(plan.lessons) < len(plan.phases) else None)

    def input_side(self, spec: ModelSpec) -> int:
        if self.teacher and spec.saved:
            return max(self.teacher.preprocessing.input_size)
        return (
            input_side(self.texture[0], spec.input_size) if self.texture and is_solved(spec.name) else spec.input_size
        )

    def longest_side(self, plan: Plan) -> int:
        """Of the tiles as the run holds them. Local crops are enlarged, so for them a large photo keeps more detail."""
        detail = 2 if any(lesson.method.crops for lesson in plan.lessons) else 1
        return detail * max(map(self.input_side, plan.models.values()))


def starting_models(plan: Plan, dataset: Dataset, given: Given) -> dict[str, Classifier]:
    """By role. Adds to the data set's notes."""
    teacher = given.teacher
    if teacher and teacher.classes != dataset.classes:
        odd = some(sorted(set(teacher.classes) ^ set(dataset.classes)))
        raise Refusal(
            f"The teacher {plan.models[TEACHER].saved} and the tiles differ in the classes {odd}. Name them alike."
        )
    scale = dataset.store.scale
    colours = _teachers_stain(teacher, plan, dataset) if teacher else _fitted_stain(plan, dataset)
    told: dict[str, Any] = glass_rule(dataset) | {"colours": kept_colours(dataset.tiles("train")), "dtype": plan.dtype}

    def fresh(role: str, spec: ModelSpec) -> Classifier:
        if given.texture and is_solved(spec.name):
            options, variables = given.texture
        else:
            options, variables = starting_weights(
                spec.name, len(dataset.classes), spec.weights, spec.seed, f"{role}.weights"
            )
            options["dropout"] = spec.dropout
        steps = Preprocessing(scale.working_size, scaled(scale.tile_size, given.input_side(spec)), colours)
        return Classifier(spec.name, options, dataset.classes, scale.tile_size, scale.mpp, steps, variables, **told)

    models = {role: teacher if teacher and spec.saved else fresh(role, spec) for role, spec in plan.models.items()}
    odd = some(each.architecture for each in models.values() if not each.network.convolutional)
    if odd and any(lesson.method.convolutional for lesson in plan.lessons):
        raise Refusal(f"This method works on convolutional networks only, and not on {odd}. Change one of them.")
    odd = some(each.architecture for each in models.values() if not each.network.has_grid)
    if odd and any(lesson.method.hinted for lesson in plan.lessons):
        raise Refusal(f"Hints need feature maps, and {odd} has none. Change it, or use kd.")
    return models


def glass_rule(dataset: Dataset) -> dict[str, Any]:
    """A model's `glass` and `not_tissue`."""
    store, classes = dataset.store, dataset.classes
    samples = (store.take(rows[:: 1 + len(rows) // _GLASS_SAMPLE]) for rows in dataset.by_class)
    blank = [is_blank(np, tiles, store.scale.working_mpp) for tiles in samples]
    rule: dict[str, Any] = {"glass": glass_class(classes, blank), "not_tissue": not_tissue(classes, blank)}
    if rule["glass"] is None:
        often = {name for name, own in zip(classes, blank, strict=True) if own.mean() > OFTEN_BLANK}
        dataset.notes.append(
            f"Tiles of {some(sorted(often - set(rule['not_tissue'])))} are often blank, so the network alone judges a "
            "lone blank tile. If that class is glass, call it glass, or end its name in *."
        )
    return rule


def _teachers_stain(teacher: Classifier, plan: Plan, dataset: Dataset) -> Stain | None:
    """Both models see one batch, so it must have the colours that the teacher learnt."""
    own = teacher.preprocessing.stain
    if (method := own.method if own else "none") != plan.stain:
        dataset.notes.append(f"The stain step is the saved teacher's ({method}), not data.stain.")
    return own


def _fitted_stain(plan: Plan, dataset: Dataset) -> Stain | None:
    if plan.stain == "none":
        return None
    if plan.stain_target:
        path = Path(plan.stain_target).expanduser()
        return stain.fit(plan.stain, [Store([file_tile(path, path.name)], dataset.store.scale, 0).pixels(0)[None]])
    rows = dataset.rows("train")
    return stain.fit(plan.stain, dataset.store.batches(rows[:: 1 + len(rows) // _STAIN_SAMPLE], 16))
