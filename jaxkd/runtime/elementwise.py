"""Operations on each element alone. They work in the layout that their input is stored in, and fuse where they can."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxkd.runtime.builder import Builder, Value


def in_stored_layout(operation: Callable[..., Value]) -> Callable[..., Value]:
    """Makes a rule of `operation(graph, *inputs)`."""

    def rule(graph: Builder, step: Any, *inputs: Value) -> Value:
        shape, shapes = step.outvars[0].aval.shape, [each.aval.shape for each in step.invars[-len(inputs) :]]
        orders = [graph.stored(x, len(shape))[1] for x, own in zip(inputs, shapes, strict=True) if own == shape]
        order = next((each for each in orders if each != sorted(each)), list(range(len(shape))))
        stored = [graph.transpose(x, np.argsort(order)) if own else x for x, own in zip(inputs, shapes, strict=True)]
        return graph.transpose(operation(graph, *stored), order)

    return rule


def channels_first(graph: Builder, x: Value, shape: tuple[int, ...]) -> Value:
    """The same images, stored a colour at a time, since a runtime is slow to broadcast along three values.

    The transpose lies between reshapes, or the runtime would move it down past all that follows.
    """
    count, height, width, colours = shape
    planes = graph.transpose(graph.reshape(x, (count, height * width, colours)), (0, 2, 1))
    return graph.transpose(graph.reshape(planes, (count, colours, height, width)), (0, 2, 3, 1))


def plain(kind: str, **attributes: Any) -> Callable[..., Value]:
    return in_stored_layout(lambda graph, *inputs: graph.node(kind, *inputs, **attributes))


@in_stored_layout
def add(graph: Builder, x: Value, y: Value) -> Value:
    """A constant for each channel becomes the bias of the convolution before it."""
    made = graph.made_by("Conv", x)
    if made and len(made[0]) == 2 and not isinstance(y, str) and y.ndim == 4 and y.size == y.shape[1] > 1:
        return graph.node("Conv", *made[0], y.ravel(), **made[1])
    return graph.node("Add", x, y)


@in_stored_layout
def maximum(graph: Builder, *inputs: Value) -> Value:
    x, least = _with_scalar(*inputs)
    if least != 0:
        return graph.node("Max", *inputs)
    if made := graph.made_by("MaxPool", x):  # they commute, and before the pooling it joins the convolution
        return graph.node("MaxPool", graph.node("Relu", made[0][0]), **made[1])
    return graph.node("Relu", x)


@in_stored_layout
def minimum(graph: Builder, *inputs: Value) -> Value:
    x, most = _with_scalar(*inputs)
    if most is not None and most > 0 and (made := graph.made_by("Relu", x)):
        return graph.node("Clip", made[0][0], np.float32(0), np.float32(most))
    return graph.node("Min", *inputs)


def _with_scalar(x: Value, y: Value) -> tuple[Value, float | None]:
    x, y = (x, y) if isinstance(x, str) else (y, x)
    return x, float(y) if not isinstance(y, str) and y.ndim == 0 and y.dtype == np.float32 else None
