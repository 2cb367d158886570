"""The models that an experiment starts from, and the tiles prepared for them."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jaxkd import models
from jaxkd.classifier import Classifier, Preprocessing, load
from jaxkd.data.dataset import Dataset, load_dataset
from jaxkd.data.glass import glass_class, is_blank
from jaxkd.data.resize import scaled
from jaxkd.data.sources import file_tile
from jaxkd.data.stain import Stain
from jaxkd.data.store import Store
from jaxkd.errors import Refusal, some
from jaxkd.fewshot.features import assemble
from jaxkd.models.weights import starting_weights
from jaxkd.training.phases import MODEL, TEACHER, Phase, pool_size, saved_teacher

_STAIN_SAMPLE = 2000  # tiles that the target is chosen among


def cast(config: ConfigDict, phases: list[Phase]) -> tuple[dict[str, Classifier], Dataset]:
    """The model in each role, before any training, and the data set."""
    roles = {role for phase in phases for role in (phase.learner, phase.taught_by) if role}
    folder = saved_teacher(config) if TEACHER in roles else None
    saved = load(folder) if folder else None
    sides = {role: config[role].input_size or config.model.input_size for role in roles}
    for role in roles - {TEACHER if saved else ""}:
        models.build(config[role].name, 2)  # a wrong name is refused before any tile is read
    if saved and saved.architecture == "texture" and config.method == "bilateral":
        raise Refusal("A texture model is solved for, and cannot take turns. Set method=fewshot.")
    if saved:
        sides[TEACHER] = max(saved.preprocessing.input_size)
    # Local crops are enlarged, so for them a large photo keeps more detail than its global view needs.
    detail = 2 if any(phase.method.crops for phase in phases) else 1
    dataset = load_dataset(
        config,
        detail * max(sides.values()),
        saved.has_learnt if saved else None,
        pool_size(phases),
    )
    stain = _teachers_stain(saved, config, dataset) if saved else _fitted_stain(config, dataset)
    glass = glass_class([is_blank(np, dataset.store.take(rows[:: 1 + len(rows) // 64])) for rows in dataset.by_class])
    if glass is None:
        dataset.notes.append("Several classes look like blank glass, so the network alone judges such tiles.")

    def fresh(role: str) -> Classifier:
        name = config[role].name
        seed = 2 * config.seed + (role == TEACHER)
        if name == "texture":
            options, variables = assemble(config.texture.backbones)
        else:
            options, variables = starting_weights(
                name, len(dataset.classes), config[role].weights, seed, f"{role}.weights"
            )
            options["dropout"] = config.model.dropout
        preprocessing = Preprocessing(dataset.store.size, scaled(dataset.tile_size, sides[role]), stain)
        return Classifier(
            name, options, dataset.classes, dataset.tile_size, dataset.mpp, preprocessing, variables, glass=glass
        )

    cast = {role: fresh(role) for role in sorted(roles) if role == MODEL or not saved}
    if saved:
        if saved.classes != dataset.classes:
            odd = some(sorted(set(saved.classes) ^ set(dataset.classes)))
            raise Refusal(f"The teacher {folder} and the tiles differ in the classes {odd}. Name them alike.")
        preprocessing = Preprocessing(dataset.store.size, scaled(dataset.tile_size, sides[TEACHER]), stain)
        cast[TEACHER] = dataclasses.replace(saved, preprocessing=preprocessing, tile_size=dataset.tile_size)
    if any(phase.method.convolutional for phase in phases) and not all(
        "batch_stats" in each.variables and each.architecture != "texture" for each in cast.values()
    ):
        raise Refusal(f"The method {config.method} works on convolutional networks only. Change it, or the models.")
    return cast, dataset


def _teachers_stain(teacher: Classifier, config: ConfigDict, dataset: Dataset) -> Stain | None:
    """Both models see one batch, so it must have the colours that the teacher learnt."""
    stain = teacher.preprocessing.stain
    if (method := stain.method if stain else "none") != config.data.stain:
        dataset.notes.append(f"The stain step is the saved teacher's ({method}), not data.stain.")
    return stain


def _fitted_stain(config: ConfigDict, dataset: Dataset) -> Stain | None:
    if config.data.stain == "none":
        return None
    if config.data.stain_target:
        path = Path(config.data.stain_target).expanduser()
        return Stain.fit(
            config.data.stain, [Store([file_tile(path, path.name)], dataset.store.size, 0).take(np.zeros(1, int))]
        )
    rows = dataset.rows("train")
    return Stain.fit(config.data.stain, dataset.store.batches(rows[:: 1 + len(rows) // _STAIN_SAMPLE], 16))
