"""A graph's convolutions in int8."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

_BETWEEN_CONVOLUTIONS = ("Add", "Clip", "MaxPool", "Relu")


def has_convolutions(model: onnx.ModelProto) -> bool:
    return bool(_trunk(model))


def quantised(model: onnx.ModelProto, examples: np.ndarray) -> onnx.ModelProto:
    """Each activation's range is the one that `examples` reach. It is fixed, so no answer depends on its batch."""
    batches = ({model.graph.input[0].name: example[None]} for example in examples)

    class Examples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(batches, None)

    def not_advice(record: logging.LogRecord) -> bool:
        return "pre-process" not in str(record.msg)

    logging.getLogger().addFilter(not_advice)
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, source := Path(folder, "float32.onnx"))
            quantization.quantize_static(
                source,
                target := Path(folder, "int8.onnx"),
                Examples(),
                nodes_to_quantize=_trunk(model),
                per_channel=True,
                extra_options={"TensorQuantOverrides": _weight_ranges(model)},
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
            return onnx.load(target)
    finally:
        logging.getLogger().removeFilter(not_advice)


def _weight_ranges(model: onnx.ModelProto) -> dict[str, list[dict[str, Any]]]:
    """Without VNNI, the products of each two neighbouring weights are summed in 16 bits, and can overflow.

    They cannot if no such pair adds up to more than 128. That costs less than the usual mend, weights of 7 bits.
    """
    kernels, ranges = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}, {}
    for constant in (each for each in model.graph.initializer if each.name in kernels):
        kernel = onnx.numpy_helper.to_array(constant)
        run = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)  # in the order that they are multiplied
        pairs = np.abs(run[:, 1:] + run[:, :-1]).max(1, initial=0) * (kernel.shape[1] > 1)  # depthwise ones are widened
        reaches = np.maximum(np.abs(run).max(1), pairs)
        ranges[constant.name] = [{"axis": 0, "rmin": np.array(-each), "rmax": np.array(each)} for each in reaches]
    return ranges


def _trunk(model: onnx.ModelProto) -> list[str]:
    """The convolutions and what joins them. Preprocessing and pooled statistics stay float32."""
    chosen, made = [], set[str]()
    constants = {each.name for each in model.graph.initializer}
    for node in model.graph.node:
        computed = set(node.input) - constants if node.op_type == "Clip" else set(node.input)
        if node.op_type == "Conv" or (node.op_type in _BETWEEN_CONVOLUTIONS and computed <= made):
            chosen.append(node.name)
            made.update(node.output)
    return chosen
