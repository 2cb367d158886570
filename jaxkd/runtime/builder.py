"""An ONNX graph as it is built. Transposes are put off and cancelled, so that maps stay channels-first."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jaxkd.support.errors import Refusal

# A function is traced at this batch size. It is prime, so only sizes that grow with the batch are its multiples.
BATCH = 1_000_003
Value = Any  # the name of what the graph computes, or an array that is known already


class Untranslatable(Refusal):
    """The function does something that no rule covers."""


class Builder:
    def __init__(self, first_input: str, prefix: str) -> None:
        self.prefix = prefix  # of its names, so that graphs can be joined
        self.nodes: dict[str, onnx.NodeProto] = {}  # by first output
        self.constants: dict[str, np.ndarray] = {}
        self._batch = self.node("Shape", first_input, end=1)

    def name(self, value: Value) -> str:
        """Equal constants are kept once, such as the weights of a backbone that sees two views."""
        if isinstance(value, str):
            return value
        value = np.array(value, order="C")
        hashed = hashlib.sha256(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        self.constants[name := f"{self.prefix}.{hashed.hexdigest()[:16]}"] = value
        return name

    def node(self, kind: str, *inputs: Value, outputs: int = 1, **attributes: Any) -> str:
        names = [f"{self.prefix}.{len(self.nodes)}.{number}" for number in range(outputs)]
        self.nodes[names[0]] = helper.make_node(kind, list(map(self.name, inputs)), names, names[0], **attributes)
        return names[0]

    def made_by(self, kind: str, x: Value) -> tuple[list[str], dict[str, Any]] | None:
        """The inputs and attributes of the node that gave `x`, if it is of that kind."""
        if not isinstance(x, str) or x not in self.nodes or (node := self.nodes[x]).op_type != kind:
            return None
        return list(node.input), {each.name: helper.get_attribute_value(each) for each in node.attribute}

    def sizes(self, shape: Sequence[int]) -> Value:
        """A shape as a tensor, with the true batch size in it."""
        grows = np.array([size > 0 and size % BATCH == 0 for size in shape], bool)
        fixed = np.array(shape, np.int64) * ~grows
        if not grows.any():
            return fixed
        return self.node("Add", self.node("Mul", self._batch, np.array(shape, np.int64) // BATCH * grows), fixed)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if not isinstance(x, str):
            return x.reshape(shape)
        return self.node("Reshape", x, np.array([size if size % BATCH else -1 for size in shape], np.int64))

    def stored(self, x: Value, rank: int) -> tuple[Value, list[int]]:
        """What `x` is a transpose of, and by which order."""
        made = self.made_by("Transpose", x)
        return (made[0][0], list(made[1]["perm"])) if made else (x, list(range(rank)))

    def transpose(self, x: Value, order: Sequence[int] | np.ndarray) -> Value:
        if not isinstance(x, str):
            return x.transpose(order)
        x, earlier = self.stored(x, len(order))
        both = [earlier[axis] for axis in order]
        return x if both == sorted(both) else self.node("Transpose", x, perm=both)

    def finished(self, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants that `outputs` need."""
        wanted, kept = set(outputs), []
        for node in reversed(self.nodes.values()):
            if not wanted.isdisjoint(node.output):
                wanted.update(node.input)
                kept.append(node)
        return kept[::-1], [
            numpy_helper.from_array(each, name) for name, each in self.constants.items() if name in wanted
        ]
