"""Losses, one value for each example, from float32 logits."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def soft_cross_entropy(logits: Array, targets: Array) -> Array:
    return -jnp.sum(targets * jax.nn.log_softmax(logits), -1)


def cross_entropy(logits: Array, labels: Array) -> Array:
    return soft_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))


def focal(logits: Array, labels: Array, gamma: ArrayLike) -> Array:
    """Lin et al. (2017). At γ = 0 it is cross-entropy."""
    entropy = cross_entropy(logits, labels)
    doubt = jnp.maximum(-jnp.expm1(-entropy), 1e-12)  # at zero, a power below one has no gradient
    return doubt**gamma * entropy


def peaked(labels: Array, classes: int, confidence: ArrayLike) -> Array:
    """`confidence` on the label, and the rest shared evenly among the other classes."""
    return jnp.where(jax.nn.one_hot(labels, classes, dtype=bool), confidence, (1 - confidence) / (classes - 1))


def softened_divergence(logits: Array, teacher_logits: Array, temperature: ArrayLike) -> Array:
    """T²·KL(teacher ‖ student) at temperature T, summed over the classes."""
    student, teacher = (jax.nn.log_softmax(logits / temperature), jax.nn.log_softmax(teacher_logits / temperature))
    return temperature**2 * jnp.sum(jnp.exp(teacher) * (teacher - student), -1)


def correct(logits: Array, labels: Array) -> Array:
    return (logits.argmax(-1) == labels).astype(jnp.float32)
