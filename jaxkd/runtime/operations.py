"""Each JAX operation that the models use, in ONNX's. A rule refuses any setting that it would not honour."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from jaxkd.runtime import elementwise
from jaxkd.runtime.builder import Builder, Untranslatable
from jaxkd.runtime.elementwise import plain

Step = Any  # an equation of a jaxpr
Rule = Any  # from the graph, the step and its inputs, to its output or a list of them


def _only(step: Step, honoured: bool) -> None:
    if not honoured:
        raise Untranslatable(f"This model uses {step.primitive.name} in a way that jaxkd cannot translate to ONNX.")


def _integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64).reshape(-1)


def _reshape(graph: Builder, step: Step, x: Any) -> Any:
    order = step.params["dimensions"] if step.primitive.name == "reshape" else None
    return graph.reshape(graph.transpose(x, order) if order else x, step.outvars[0].aval.shape)


def _broadcast(graph: Builder, step: Step, x: Any) -> Any:
    shape, own = (
        step.params["shape"],
        dict(zip(step.params["broadcast_dimensions"], step.invars[0].aval.shape, strict=True)),
    )
    lined_up = tuple(own.get(axis, 1) for axis in range(len(shape)))
    x = graph.reshape(x, lined_up)
    return x if lined_up == shape else graph.node("Expand", x, graph.sizes(shape))


def _slice(graph: Builder, step: Step, x: Any) -> Any:
    starts, ends = step.params["start_indices"], step.params["limit_indices"]
    steps = step.params["strides"] or [1] * len(starts)
    x, order = graph.stored(x, len(starts))
    cut = [
        axis
        for axis, size in enumerate(step.invars[0].aval.shape)
        if (starts[axis], ends[axis], steps[axis]) != (0, size, 1)
    ]
    thinned = not any(starts) and tuple(ends) == step.invars[0].aval.shape and cut == [1, 2] and order == [0, 2, 3, 1]
    if thinned and step.invars[0].aval.dtype == np.float32:  # a window of one is many times as quick as a slice
        return graph.transpose(graph.node("MaxPool", x, kernel_shape=[1, 1], strides=steps[1:3]), order)
    given = ([each[axis] for axis in cut] for each in (starts, ends, order, steps))
    return graph.transpose(graph.node("Slice", x, *map(_integers, given)) if cut else x, order)


def _reverse(graph: Builder, step: Step, x: Any) -> str:
    x, order = graph.stored(x, step.invars[0].aval.ndim)
    axes = _integers([order[axis] for axis in step.params["dimensions"]])
    back = np.full_like(axes, -1)
    return graph.transpose(graph.node("Slice", x, back, np.full_like(axes, np.iinfo(np.int64).min), axes, back), order)


def _stack(graph: Builder, step: Step, *parts: Any) -> str:
    axis = step.params["axis"]
    return graph.node("Concat", *(graph.node("Unsqueeze", each, _integers(axis)) for each in parts), axis=axis)


def _unstack(graph: Builder, step: Step, x: Any) -> list[str]:
    return [graph.node("Gather", x, np.int64(place), axis=step.params["axis"]) for place in range(len(step.outvars))]


def _reduction(kind: str) -> Rule:
    def rule(graph: Builder, step: Step, x: Any) -> Any:
        if not step.params["axes"]:
            return x
        x, order = graph.stored(x, step.invars[0].aval.ndim)
        axes = sorted(order[axis] for axis in step.params["axes"])
        given: Any = [_integers(axes)] if kind == "ReduceSum" else []  # the one that has them as an input
        attributes: Any = {} if given else {"axes": axes}
        left = [axis for axis in order if axis not in axes]
        return graph.transpose(graph.node(kind, x, *given, keepdims=0, **attributes), np.argsort(np.argsort(left)))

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
        x = graph.transpose(x, [*batched[side], *rows, *columns])
        matrices.append(graph.reshape(x, [*sizes[0], math.prod(sizes[1]), math.prod(sizes[2])]))
    return graph.reshape(graph.node("MatMul", *matrices), step.outvars[0].aval.shape)


def _pads(padding: Sequence[tuple[int, int]]) -> list[int]:
    return [int(each) for side in zip(*padding, strict=True) for each in side]


def _convolution(graph: Builder, step: Step, x: Any, kernel: Any) -> Any:
    given, (images, filters, result) = step.params, step.params["dimension_numbers"]
    _only(step, {*given["lhs_dilation"], *given["rhs_dilation"], given["batch_group_count"]} == {1})
    y = graph.node(
        "Conv",
        graph.transpose(x, images),
        graph.transpose(kernel, filters),
        strides=given["window_strides"],
        pads=_pads(given["padding"]),
        group=given["feature_group_count"],
    )
    return graph.transpose(y, np.argsort(result).tolist())


def _max_pool(graph: Builder, step: Step, x: Any) -> Any:
    given = step.params
    window, strides, padding = given["window_dimensions"], given["window_strides"], given["padding"]
    plain = {*given["base_dilation"], *given["window_dilation"], *window[::3], *strides[::3]} == {1}
    _only(step, len(window) == 4 and plain and not np.any(padding[::3]))
    x = graph.transpose(x, (0, 3, 1, 2))
    y = graph.node("MaxPool", x, kernel_shape=window[1:3], strides=strides[1:3], pads=_pads(padding[1:3]))
    return graph.transpose(y, (0, 2, 3, 1))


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
    return plain("Round")(graph, step, x)


def _cast(graph: Builder, step: Step, x: Any) -> Any:
    dtype = step.outvars[0].aval.dtype
    before = step.invars[-1].aval
    if before.dtype == np.uint8 and before.ndim == 4 and before.shape[3] == 3:  # tiles, on their way in
        x = elementwise.channels_first(graph, x, before.shape)
    x, order = graph.stored(x, before.ndim)
    return graph.transpose(
        x if dtype == before.dtype else graph.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype)), order
    )


def _power(graph: Builder, step: Step, x: Any) -> Any:
    _only(step, (power := step.params.get("y", 2)) > 0)
    return functools.reduce(functools.partial(_multiply, graph, step), [x] * power)


def _multiply(graph: Builder, step: Step, a: Any, b: Any) -> Any:
    a, order = graph.stored(a, step.outvars[0].aval.ndim)
    return graph.transpose(graph.node("Mul", a, graph.transpose(b, np.argsort(order))), order)


def _enlarge(graph: Builder, step: Step, x: Any) -> Any:
    """ONNX's own filter is ours where no side shrinks, and is far quicker than two matrix products."""
    before, after = step.invars[-1].aval.shape, step.outvars[0].aval.shape
    if len(before) != 4 or np.less(after, before).any():
        return None
    maps = graph.transpose(_cast(graph, step, x), (0, 3, 1, 2))
    sizes = graph.sizes([after[axis] for axis in (0, 3, 1, 2)])
    return graph.transpose(graph.node("Resize", maps, "", "", sizes, mode="linear"), (0, 2, 3, 1))


_PLAIN = {name: name.capitalize() for name in "abs and div erf exp log mul neg not or sign sqrt sub tanh".split()}  # noqa: SIM905
_PLAIN |= {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_PLAIN |= {"logistic": "Sigmoid", "stop_gradient": "Identity", "copy": "Identity"}
RULES: dict[str, Rule] = {
    **{name: plain(kind) for name, kind in _PLAIN.items()},
    **{f"reduce_{name}": _reduction(f"Reduce{name.capitalize()}") for name in ("sum", "max", "min")},
    "add": elementwise.add,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, step, *parts: graph.node("Concat", *parts, axis=step.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": _cast,
    "dot_general": _product,
    "integer_pow": _power,
    "max": elementwise.maximum,
    "min": elementwise.minimum,
    "reduce_window_max": _max_pool,
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "rsqrt": lambda graph, step, x: graph.node("Reciprocal", graph.node("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "square": _power,
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": lambda graph, step, x: graph.transpose(x, step.params["permutation"]),
    "unstack": _unstack,
}
# Jitted functions of one array, by name, that ONNX has as one operation. A rule may decline by giving None.
WHOLE_FUNCTIONS: dict[str, Rule] = {
    "_triangle_filtered": _enlarge,
    "hard_sigmoid": plain("HardSigmoid", alpha=1 / 6),
    "hard_silu": plain("HardSwish"),
}
