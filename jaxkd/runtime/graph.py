"""Translates a JAX function of one batch into an ONNX graph, operation by operation."""

import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper

from jaxkd.runtime.builder import BATCH, Builder, Untranslatable, Value
from jaxkd.runtime.operations import RULES, WHOLE_FUNCTIONS

OPSET = 17
MOST_BYTES = 2_000_000_000  # all that one protobuf file can hold
_CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
# What folds a BatchNorm into its weights. JAX would compile each of these once for each shape.
_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": lambda a, b, **_: a * b,
    "rsqrt": lambda x, **_: 1 / np.sqrt(x),
    "convert_element_type": lambda x, new_dtype, **_: x.astype(new_dtype),
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.expand_dims(x, [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]), shape
    ),
}


def to_onnx(function: Callable[..., jax.Array], inputs: Mapping[str, np.ndarray], output: str) -> onnx.ModelProto:
    """`inputs` has, by name, one example of what each of the function's arguments is a batch of."""
    shapes = [jax.ShapeDtypeStruct((BATCH, *each.shape), each.dtype) for each in inputs.values()]
    traced, graph = jax.make_jaxpr(function)(*shapes), Builder(next(iter(inputs)), output)
    if sum(np.asarray(each).nbytes for each in {id(each): each for each in traced.consts}.values()) > MOST_BYTES:
        raise Untranslatable("The model is past the limit of 2 GB for one ONNX file. Distil it into a smaller one.")
    (result,) = _translate(graph, traced, list(inputs))
    nodes, constants = graph.finished([graph.name(result)])
    nodes.append(helper.make_node("Identity", [graph.name(result)], [output], output))
    ends = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), ["batch", *each.shape[1:]])
        for name, each in zip([*inputs, output], [*shapes, *traced.out_avals], strict=True)
    ]
    return _model(helper.make_graph(nodes, "jaxkd", ends[:-1], ends[-1:], constants))


def joined(models: Sequence[onnx.ModelProto]) -> onnx.ModelProto:
    """One graph from the first's input to the last's output. Each reads earlier ones' outputs by name."""
    graphs = [model.graph for model in models]
    nodes = [node for graph in graphs for node in graph.node]
    constants = [each for graph in graphs for each in graph.initializer]
    return _model(helper.make_graph(nodes, "jaxkd", graphs[0].input, graphs[-1].output, constants))


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jaxkd",
        producer_version=importlib.metadata.version("jaxkd"),
    )


def _translate(graph: Builder, program: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = program.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, program.consts), *arguments], strict=True))

    def read(variable: Any) -> Value:
        is_literal = isinstance(variable, core.Literal)
        return np.asarray(variable.val, variable.aval.dtype) if is_literal else known[variable]

    for step in jaxpr.eqns:
        known.update(zip(step.outvars, _step(graph, step, [read(each) for each in step.invars]), strict=True))
    return [read(each) for each in jaxpr.outvars]


def _step(graph: Builder, step: Any, inputs: list[Value]) -> list[Value]:
    kind, params = step.primitive.name, step.params
    if kind in _CALLS:
        whole = WHOLE_FUNCTIONS.get(params.get("name", ""))
        found = whole and whole(graph, step, inputs[-1])
        return [found] if found else _translate(graph, params[_CALLS[kind]], inputs)
    if kind == "scan" and all(a.aval.shape == b.aval.shape for a, b in _ends(step)):
        for _ in range(params["length"]):  # unrolled: the carried values are the last inputs
            inputs[-len(step.outvars) :] = _translate(graph, params["jaxpr"], inputs)
        return inputs[-len(step.outvars) :]
    grows = any(size % BATCH == 0 for each in step.outvars for size in each.aval.shape)
    if not grows and not any(isinstance(each, str) for each in inputs):
        found = _IN_NUMPY.get(kind, step.primitive.bind)(*inputs, **params)
        return list(map(np.asarray, found if step.primitive.multiple_results else [found]))
    if kind not in RULES:
        raise Untranslatable(f"This model uses the operation {kind}, which jaxkd cannot translate to ONNX.")
    found = RULES[kind](graph, step, *inputs)
    return found if isinstance(found, list) else [found]


def _ends(scan: Any) -> list[tuple[Any, Any]]:
    """A loop's variables beside its body's. They have one shape unless it reads or stacks a slice in each round."""
    body = scan.params["jaxpr"].jaxpr
    return list(zip([*scan.invars, *scan.outvars], [*body.invars, *body.outvars], strict=True))
