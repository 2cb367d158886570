"""Translates a JAX function of one batch into an ONNX graph, operation by operation."""

import importlib.metadata
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

from jaxkd.errors import Refusal
from jaxkd.exporting.operations import RULES, Builder

OPSET = 17
# The function is traced at this batch size. It is prime, so only sizes that grow with the batch are its multiples.
_BATCH = 1_000_003
_CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
Value = str | np.ndarray  # the name of what the graph computes, or what is known already


def to_onnx(function: Callable[..., jax.Array], shape: tuple[int, ...], input: str, output: str) -> onnx.ModelProto:
    """`function` takes uint8 of shape (batch, *shape), and gives float32."""
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((_BATCH, *shape), np.uint8))
    graph = _Graph(input)
    (result,) = graph.translate(traced, [input])
    graph.nodes.append(helper.make_node("Identity", [graph.name(result)], [output]))
    ends = ((input, onnx.TensorProto.UINT8, shape), (output, onnx.TensorProto.FLOAT, traced.out_avals[0].shape[1:]))
    first, last = (helper.make_tensor_value_info(name, kind, ["batch", *sizes]) for name, kind, sizes in ends)
    nodes = _needed(graph.nodes, output)
    read = {name for node in nodes for name in node.input}
    return helper.make_model_gen_version(
        helper.make_graph(nodes, "jaxkd", [first], [last], [each for each in graph.constants if each.name in read]),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jaxkd",
        producer_version=importlib.metadata.version("jaxkd"),
    )


def _needed(nodes: list[onnx.NodeProto], output: str) -> list[onnx.NodeProto]:
    wanted, kept = {output}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]


class _Graph(Builder):
    def __init__(self, input: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._small: dict[object, str] = {}
        self._batch = self.node("Shape", input, end=1)

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        key = (value.dtype, value.shape, value.tobytes()) if value.size < 64 else object()
        if key not in self._small:
            self._small[key] = f"c{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(np.array(value, order="C"), self._small[key]))
        return self._small[key]

    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
        given = [self.name(each if isinstance(each, str) else np.asarray(each)) for each in inputs]
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names[0]

    def sizes(self, shape: Sequence[int]) -> Any:
        grows = np.array([size > 0 and size % _BATCH == 0 for size in shape], bool)
        fixed = np.array(shape, np.int64) * ~grows
        if not grows.any():
            return fixed
        return self.node("Add", self.node("Mul", self._batch, np.array(shape, np.int64) // _BATCH * grows), fixed)

    def reshape(self, x: Any, shape: Sequence[int]) -> Any:
        if not isinstance(x, str):
            return x.reshape(shape)
        return self.node("Reshape", x, np.array([size if size % _BATCH else -1 for size in shape], np.int64))

    def translate(self, program: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = program.jaxpr
        known = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, program.consts), *arguments], strict=True)
        )

        def read(variable: Any) -> Value:
            is_literal = isinstance(variable, core.Literal)
            return np.asarray(variable.val, variable.aval.dtype) if is_literal else known[variable]

        for step in jaxpr.eqns:
            known.update(zip(step.outvars, self._step(step, [read(each) for each in step.invars]), strict=True))
        return [read(each) for each in jaxpr.outvars]

    def _step(self, step: Any, inputs: list[Value]) -> list[Value]:
        kind, params = step.primitive.name, step.params
        if kind in _CALLS:
            return self.translate(params[_CALLS[kind]], inputs)
        if kind == "scan" and all(a.aval.shape == b.aval.shape for a, b in _ends(step)):
            for _ in range(params["length"]):  # unrolled: the carried values are the last inputs
                inputs[-len(step.outvars) :] = self.translate(params["jaxpr"], inputs)
            return inputs[-len(step.outvars) :]
        grows = any(size % _BATCH == 0 for each in step.outvars for size in each.aval.shape)
        if not grows and not any(isinstance(each, str) for each in inputs):
            found = step.primitive.bind(*inputs, **params)
            return list(map(np.asarray, found if step.primitive.multiple_results else [found]))
        if kind not in RULES:
            raise Refusal(f"This model uses the operation {kind}, which cannot be exported. No file was written.")
        found = RULES[kind](self, step, *inputs)
        return found if isinstance(found, list) else [found]


def _ends(scan: Any) -> list[tuple[Any, Any]]:
    """A loop's variables beside its body's. They have one shape unless it reads or stacks a slice in each round."""
    body = scan.params["jaxpr"].jaxpr
    return list(zip([*scan.invars, *scan.outvars], [*body.invars, *body.outvars], strict=True))
