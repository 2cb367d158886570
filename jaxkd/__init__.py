"""Tissue classifiers from few labels. JAX is imported only when one of these names is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxkd.errors import Refusal, Unfinished

if TYPE_CHECKING:
    from jaxkd.classifier import Classifier, load
    from jaxkd.config import load_config
    from jaxkd.experiment import train
    from jaxkd.exporting import export
    from jaxkd.prediction import evaluate, predict
    from jaxkd.slides.cutting import tile
    from jaxkd.suggestions import suggest
    from jaxkd.sweeping import sweep

__all__ = [
    "Classifier",
    "Refusal",
    "Unfinished",
    "evaluate",
    "export",
    "load",
    "load_config",
    "predict",
    "suggest",
    "sweep",
    "tile",
    "train",
]
_HOMES = {
    "Classifier": "classifier",
    "evaluate": "prediction",
    "export": "exporting",
    "load": "classifier",
    "load_config": "config",
    "predict": "prediction",
    "suggest": "suggestions",
    "sweep": "sweeping",
    "tile": "slides.cutting",
    "train": "experiment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxkd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxkd.{_HOMES[name]}"), name)
