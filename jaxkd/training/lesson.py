"""What a phase that trains by gradients is told."""

import dataclasses
from collections.abc import Mapping

from jaxkd.images.views import Views
from jaxkd.methods.base import Method


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The fields are those of a config's `train` section, which docs/config.md explains."""

    steps: int
    batch_size: int
    unlabelled_share: float
    dtype: str
    optimizer: str
    learning_rate: float
    head_boost: float
    head_start: str
    fixed_statistics: bool
    frozen_stages: int
    momentum: float
    nesterov: bool
    weight_decay: float
    clip_norm: float
    schedule: str
    warmup: float
    decay_at: tuple[float, ...]
    decay_by: float
    checkpoint_every: int
    log_every: int


@dataclasses.dataclass(frozen=True)
class Lesson:
    number: int  # of the phase
    method: Method
    schedule: Schedule
    loss: Mapping[str, float]  # the method's settings
    views: Views
    seed: int
