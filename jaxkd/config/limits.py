"""The values that each key accepts."""

import math
import re
from typing import Any

from jaxkd.support.errors import Refusal

_SHARE = (0, 1)
_POSITIVE = (1e-9, math.inf)
_SIDE = (16, 4096)

# A number that is not listed may be anything from zero up.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**31 - 1),
    "model.input_size": _SIDE,
    "model.dropout": (0, 0.99),
    "teacher.input_size": _SIDE,
    "teacher.step_share": _POSITIVE,
    "data.test_share": (0, 0.99),
    "data.validation_share": (0, 0.99),
    "data.fraction": (1e-9, 1),
    "data.per_class": (1, math.inf),
    "data.mpp": (0.01, 100),
    "views.window": (0.1, 1),
    "views.rotation": (0, 180),
    "views.zoom": (0, 0.9),
    "views.intensity": _SHARE,
    "views.restaining": _SHARE,
    "views.local_count": (1, 64),
    "views.local_size": _SIDE,
    "views.local_min": (0.01, 1),
    "views.local_max": (0.01, 1),
    "train.steps": (1, 10**8),
    "train.batch_size": (2, 16384),
    "train.momentum": _SHARE,
    "train.decay_at": _SHARE,
    "train.checkpoint_every": (1, math.inf),
    "train.log_every": (1, math.inf),
    "loss.alpha": _SHARE,
    "loss.reverse_alpha": _SHARE,
    "loss.temperature": _POSITIVE,
    "loss.soft_temperature": _POSITIVE,
    "loss.smoothing": _SHARE,
    "loss.virtual_confidence": (0.01, 0.999999),
    "loss.hybrid_start": _SHARE,
    "train.unlabelled_share": _SHARE,
    "texture.copies": (0, 7),
    "texture.landmarks": (2, 20000),
    "texture.folds": (2, 1000),
    "sweep.fractions": (1e-9, 1),
    "sweep.seeds": (0, 2**31 - 1),
    "data.folds": (-1, 1000),
    "data.train_count": (2, math.inf),
    "bilateral.phases": (1, 1000),
    "bilateral.reverse_share": _POSITIVE,
    "bilateral.target": _SHARE,
}

_CHOICES = {
    "bilateral.method": ("kd", "hints"),
    "data.stain": ("none", "vahadane", "macenko"),
    "sweep.published": ("", "kather16", "kather19", "bach"),
    "texture.first_stage": ("auto", "keep", "drop"),
    "train.dtype": ("auto", "bfloat16", "float32"),
    "train.head_start": ("zero", "probe"),
    "train.optimizer": ("sgd", "adamw"),
    "train.schedule": ("steps", "cosine"),
}


def check(key: str, value: Any, like: str) -> None:
    """Refuses a `value` of `key` that the key `like` would not accept."""
    if isinstance(value, tuple):
        for item in value:
            check(key, item, like)
    elif like in _CHOICES and value not in _CHOICES[like]:
        raise Refusal(f"{key} is {value!r}. Set it to one of {', '.join(_CHOICES[like])}.")
    elif isinstance(value, int | float):
        low, high = _RANGES.get(like, (0, math.inf))
        if not (math.isfinite(value) and low <= value <= high):
            lowest = "above 0" if 0 < low < 1e-6 else f"from {low}"
            raise Refusal(f"{key} is {value}. Set it {lowest}{'' if high == math.inf else f' up to {high}'}.")
    elif like == "data.group_by":
        try:
            re.compile(value)
        except re.error as error:
            raise Refusal(f"{key}: {value!r} is not a regular expression ({error}). Mend it.") from None
