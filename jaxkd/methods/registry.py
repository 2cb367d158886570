"""The methods, by name."""

from collections.abc import Callable, Mapping
from typing import Any

from jaxkd.config.defaults import PER_PHASE, REGISTERED_SETTINGS, defaults
from jaxkd.methods.base import Method, Outcome
from jaxkd.methods.finetune import finetune
from jaxkd.methods.hints import hints, make_projections
from jaxkd.methods.hybrid import hybrid_blocks, make_adapters
from jaxkd.methods.kd import distil
from jaxkd.methods.kdctcnet import local_global, local_global_taught
from jaxkd.methods.sam import make_attention, self_boosting
from jaxkd.methods.sampling import sampling
from jaxkd.methods.smoothing import label_smoothing
from jaxkd.methods.soft_labels import soft_labels
from jaxkd.methods.virtual_teacher import virtual_teacher
from jaxkd.support.errors import Refusal, some
from jaxkd.support.plugins import code_digest

METHODS = {
    "finetune": Method(finetune),
    "kdctcnet": Method(local_global, crops=True),
    "kdctcnet_plus": Method(local_global_taught, crops=True, taught=True, memorised=True, unlabelled=True),
    "sampling": Method(sampling, crops=True),
    "sam": Method(self_boosting, own=make_attention, convolutional=True),
    "kd": Method(distil, taught=True),
    "hints": Method(hints, taught=True, hinted=True, own=make_projections),
    "fewshot": Method(soft_labels, taught=True, memorised=True, unlabelled=True),
    "label_smoothing": Method(label_smoothing),
    "virtual_teacher": Method(virtual_teacher),
    "hybrid": Method(hybrid_blocks, taught=True, own=make_adapters, convolutional=True),
}
BILATERAL = "bilateral"  # not a loss, but a plan in which two models take turns as teacher


def register_method(
    name: str, loss: Callable[..., Outcome], settings: Mapping[str, float] | None = None, **traits: Any
) -> None:
    """Adds a method. `settings` become keys of the config's `loss` section, and `traits` are fields of `Method`."""
    if name == BILATERAL or (name in METHODS and not METHODS[name].code):
        raise Refusal(f"jaxkd has a method called {name}. Register yours under another name.")
    REGISTERED_SETTINGS.pop(name, None)
    taken = {key for section in PER_PHASE for key in defaults()[section]} | {"progress", "tiles_per_class"}
    if clashes := sorted(taken.intersection(settings or ())):
        raise Refusal(f"The settings {some(clashes)} of {name} are taken. Give them other names.")
    REGISTERED_SETTINGS[name] = {key: float(value) for key, value in (settings or {}).items()}
    METHODS[name] = Method(loss, code=code_digest(loss), **traits)
