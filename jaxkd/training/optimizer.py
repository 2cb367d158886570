"""The optimiser and its schedule."""

import math
from collections.abc import Mapping

import optax
from jax import Array

from jaxkd.training.lesson import Schedule


def learning_rate(train: Schedule, step: int) -> float:
    """The rate for `step`, counted from 0. It enters the step as a value, so a new schedule compiles nothing."""
    warmup = round(train.warmup * (train.steps if train.warmup < 1 else 1))
    if step < warmup:
        return train.learning_rate * (step + 1) / warmup
    if train.schedule == "cosine":
        return train.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (train.steps - warmup))) / 2
    passed = sum(step >= max(1, round(share * train.steps)) for share in train.decay_at)
    return train.learning_rate * train.decay_by**passed


def make_optimizer(name: str, nesterov: bool, values: Mapping[str, Array]) -> optax.GradientTransformation:
    """As PyTorch's: SGD adds weight decay to the clipped gradient, and AdamW keeps it apart."""
    clip = optax.clip_by_global_norm(values["clip_norm"])
    rate, momentum, decay = values["learning_rate"], values["momentum"], values["weight_decay"]
    if name == "adamw":
        return optax.chain(clip, optax.adamw(rate, b1=momentum, weight_decay=decay))
    return optax.chain(clip, optax.add_decayed_weights(decay), optax.sgd(rate, momentum, nesterov))
