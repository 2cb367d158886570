"""Each JAX operation that the models use, in ONNX's. A rule refuses any setting that it would not honour."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from onnx import helper

from jaxkd.errors import Refusal

Step = Any  # an equation of a jaxpr
Rule = Any  # from the graph, the step and its inputs, to its output or a list of them


class Builder(Protocol):
    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str: ...

    def sizes(self, shape: Sequence[int]) -> Any:
        """A shape as a tensor, with the true batch size in it."""

    def reshape(self, x: Any, shape: Sequence[int]) -> Any: ...


def _only(step: Step, honoured: bool) -> None:
    if not honoured:
        raise Refusal(f"This model uses {step.primitive.name} in a way that cannot be exported. No file was written.")


def _integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64).reshape(-1)


def _transpose(graph: Builder, x: Any, order: Sequence[int]) -> Any:
    if not isinstance(x, str):
        return x.transpose(order)
    return x if list(order) == sorted(order) else graph.node("Transpose", x, perm=list(map(int, order)))


def _reshape(graph: Builder, step: Step, x: Any) -> Any:
    order = step.params["dimensions"] if step.primitive.name == "reshape" else None
    return graph.reshape(_transpose(graph, x, order) if order else x, step.outvars[0].aval.shape)


def _broadcast(graph: Builder, step: Step, x: Any) -> Any:
    shape, own = (
        step.params["shape"],
        dict(zip(step.params["broadcast_dimensions"], step.invars[0].aval.shape, strict=True)),
    )
    lined_up = tuple(own.get(axis, 1) for axis in range(len(shape)))
    x = graph.reshape(x, lined_up)
    return x if lined_up == shape else graph.node("Expand", x, graph.sizes(shape))


def _slice(graph: Builder, step: Step, x: Any) -> str:
    starts, ends = step.params["start_indices"], step.params["limit_indices"]
    steps = step.params["strides"] or [1] * len(starts)
    return graph.node("Slice", x, _integers(starts), graph.sizes(ends), np.arange(len(starts)), _integers(steps))


def _reverse(graph: Builder, step: Step, x: Any) -> str:
    axes = _integers(step.params["dimensions"])
    back = np.full_like(axes, -1)
    return graph.node("Slice", x, back, np.full_like(axes, np.iinfo(np.int64).min), axes, back)


def _stack(graph: Builder, step: Step, *parts: Any) -> str:
    axis = step.params["axis"]
    return graph.node("Concat", *(graph.node("Unsqueeze", each, _integers(axis)) for each in parts), axis=axis)


def _unstack(graph: Builder, step: Step, x: Any) -> list[str]:
    return [graph.node("Gather", x, np.int64(place), axis=step.params["axis"]) for place in range(len(step.outvars))]


def _reduction(kind: str) -> Rule:
    def rule(graph: Builder, step: Step, x: Any) -> Any:
        if not (axes := list(map(int, step.params["axes"]))):
            return x
        if kind == "ReduceSum":
            return graph.node(kind, x, _integers(axes), keepdims=0)
        return graph.node(kind, x, axes=axes, keepdims=0)

    return rule


def _product(graph: Builder, step: Step, a: Any, b: Any) -> Any:
    """Any `dot_general`, as a matrix product: batch axes first, then the free ones around the contracted ones."""
    contracted, batched = step.params["dimension_numbers"]
    matrices = []
    for side, x in enumerate((a, b)):
        shape = step.invars[side].aval.shape
        free = [axis for axis in range(len(shape)) if axis not in (*contracted[side], *batched[side])]
        rows, columns = (contracted[side], free) if side else (free, contracted[side])
        sizes = [[shape[axis] for axis in axes] for axes in (batched[side], rows, columns)]
        x = _transpose(graph, x, [*batched[side], *rows, *columns])
        matrices.append(graph.reshape(x, [*sizes[0], math.prod(sizes[1]), math.prod(sizes[2])]))
    return graph.reshape(graph.node("MatMul", *matrices), step.outvars[0].aval.shape)


def _pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    return [int(each) for side in zip(*padding, strict=True) for each in side]


def _convolution(graph: Builder, step: Step, x: Any, kernel: Any) -> Any:
    given, (images, filters, result) = step.params, step.params["dimension_numbers"]
    _only(step, {*given["lhs_dilation"], *given["rhs_dilation"], given["batch_group_count"]} == {1})
    y = graph.node(
        "Conv",
        _transpose(graph, x, images),
        _transpose(graph, kernel, filters),
        strides=given["window_strides"],
        pads=_pads(given["padding"]),
        group=given["feature_group_count"],
    )
    return _transpose(graph, y, np.argsort(result).tolist())


def _max_pool(graph: Builder, step: Step, x: Any) -> Any:
    given = step.params
    window, strides, padding = given["window_dimensions"], given["window_strides"], given["padding"]
    plain = {*given["base_dilation"], *given["window_dilation"], *window[::3], *strides[::3]} == {1}
    _only(step, len(window) == 4 and plain and not np.any(padding[::3]))
    x = _transpose(graph, x, (0, 3, 1, 2))
    y = graph.node("MaxPool", x, kernel_shape=window[1:3], strides=strides[1:3], pads=_pads(padding[1:3]))
    return _transpose(graph, y, (0, 2, 3, 1))


def _sort(graph: Builder, step: Step, *operands: Any) -> list[str]:
    _only(step, len(operands) == 1)
    axis = step.params["dimension"]
    length = _integers(step.invars[0].aval.shape[axis])
    return [graph.node("TopK", operands[0], length, outputs=2, axis=axis, largest=0)]


def _select(graph: Builder, step: Step, which: Any, *choices: Any) -> str:
    _only(step, step.invars[0].aval.dtype == bool)
    return graph.node("Where", which, choices[1], choices[0])


def _round(graph: Builder, step: Step, x: Any) -> str:
    _only(step, step.params["rounding_method"].name == "TO_NEAREST_EVEN")
    return graph.node("Round", x)


def _cast(graph: Builder, step: Step, x: Any) -> Any:
    dtype = step.outvars[0].aval.dtype
    return x if dtype == step.invars[0].aval.dtype else graph.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def _power(graph: Builder, step: Step, x: Any) -> Any:
    _only(step, step.params["y"] > 0)
    return functools.reduce(lambda a, b: graph.node("Mul", a, b), [x] * step.params["y"])


def _same(kind: str) -> Rule:
    return lambda graph, step, *inputs: graph.node(kind, *inputs)


_RENAMED = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_RENAMED |= {"logistic": "Sigmoid", "stop_gradient": "Identity", "copy": "Identity"}
_ALIKE = (
    "abs",
    "add",
    "and",
    "div",
    "erf",
    "exp",
    "log",
    "max",
    "min",
    "mul",
    "neg",
    "not",
    "or",
    "sign",
    "sqrt",
    "sub",
)
RULES: dict[str, Rule] = {
    **{name: _same(name.capitalize()) for name in _ALIKE},
    **{name: _same(kind) for name, kind in _RENAMED.items()},
    **{f"reduce_{name}": _reduction(f"Reduce{name.capitalize()}") for name in ("sum", "max", "min")},
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, step, *parts: graph.node("Concat", *parts, axis=step.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": _cast,
    "dot_general": _product,
    "integer_pow": _power,
    "reduce_window_max": _max_pool,
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "rsqrt": lambda graph, step, x: graph.node("Reciprocal", graph.node("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "square": lambda graph, step, x: graph.node("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": lambda graph, step, x: _transpose(graph, x, step.params["permutation"]),
    "unstack": _unstack,
}
