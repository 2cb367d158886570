"""The papers' accuracies in percent, by method and by percent of the training half."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

_CLASSES = {
    "kather16": ("tumor", "stroma", "complex", "lympho", "debris", "mucosa", "adipose", "empty"),
    "kather19": ("adi", "back", "deb", "lym", "muc", "mus", "norm", "str", "tum"),
    "bach": ("benign", "insitu", "invasive", "normal"),
}
_TILES = {"kather16": (2496, 2504), "kather19": (2808, 2817), "bach": (280, 120)}  # to train on at 100%, and to test
_PERCENTS = ("1", "3", "5", "10", "20", "50", "100")


def _rows(**rows: tuple[float, ...]) -> dict[str, dict[str, float]]:
    return {method: dict(zip(_PERCENTS[-len(row) :], row, strict=True)) for method, row in rows.items()}


PUBLISHED = {
    # Tables 2 and 3 of the KD-CTCNet paper.
    "kather16": _rows(
        finetune=(72.64, 82.88, 86.29, 88.91, 91.82, 94.57, 96.04),
        sampling=(72.75, 82.74, 84.98, 90.35, 92.87, 95.12, 96.65),
        sam=(71.85, 82.91, 86.18, 90.06, 91.85, 94.65, 95.41),
        kdctcnet=(72.91, 83.76, 86.82, 91.58, 94.13, 95.76, 96.88),
    ),
    "kather19": _rows(
        finetune=(73.1, 86.66, 91.47, 94.10, 95.65, 97.4, 97.8),
        kdctcnet=(72.25, 87.21, 92.67, 94.94, 96.31, 97.91, 98.23),
    ),
    # Table 2 of the bilateral distillation paper.
    "bach": _rows(teacher_alone=(75,), finetune=(60.71,), kd=(60.71,), reverse_kd=(65.58,), bilateral=(96.3,)),
}


def beside(config: ConfigDict, results: Sequence[tuple[str, Mapping[str, Any]]]) -> dict[str, dict[str, float]]:
    """The figures to show with a sweep's results, each with its percent: none, unless the data and split are alike."""
    name = config.sweep.published
    if not name or config.data.group_by or config.data.folds or (config.data.path and not results):
        return {}
    train, test = _TILES[name]

    def is_the_papers(percent: str, result: Mapping[str, Any]) -> bool:
        return (
            {each.lower().lstrip("0123456789_") for each in result["classes"]} == set(_CLASSES[name])
            and math.isclose(result["tiles"]["test"], test, rel_tol=0.01)
            and math.isclose(result["tiles"]["train"], train * float(percent) / 100, rel_tol=0.05)
        )

    return PUBLISHED[name] if all(is_the_papers(*each) for each in results) else {}
