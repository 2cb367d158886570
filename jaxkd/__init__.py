"""Tissue classifiers from few labels. Each of these names is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxkd.support.errors import Refusal, Unfinished

if TYPE_CHECKING:
    from jaxkd.classifier.model import Classifier
    from jaxkd.classifier.storage import load
    from jaxkd.config import load_config
    from jaxkd.experiment.run import train
    from jaxkd.experiment.suggest import suggest
    from jaxkd.experiment.sweeps.run import sweep
    from jaxkd.labelling.serving import label
    from jaxkd.methods.base import Outcome
    from jaxkd.methods.registry import register_method
    from jaxkd.models.network import Network
    from jaxkd.models.registry import register_architecture
    from jaxkd.prediction.embed import embed
    from jaxkd.prediction.evaluate import evaluate
    from jaxkd.prediction.export import export
    from jaxkd.prediction.predict import predict
    from jaxkd.slides.cutting import tile

_HOMES = {
    "Classifier": "classifier.model",
    "Network": "models.network",
    "Outcome": "methods.base",
    "embed": "prediction.embed",
    "evaluate": "prediction.evaluate",
    "export": "prediction.export",
    "label": "labelling.serving",
    "load": "classifier.storage",
    "load_config": "config",
    "predict": "prediction.predict",
    "register_architecture": "models.registry",
    "register_method": "methods.registry",
    "suggest": "experiment.suggest",
    "sweep": "experiment.sweeps.run",
    "tile": "slides.cutting",
    "train": "experiment.run",
}
__all__ = [
    "Classifier",
    "Network",
    "Outcome",
    "Refusal",
    "Unfinished",
    "embed",
    "evaluate",
    "export",
    "label",
    "load",
    "load_config",
    "predict",
    "register_architecture",
    "register_method",
    "suggest",
    "sweep",
    "tile",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxkd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxkd.{_HOMES[name]}"), name)
