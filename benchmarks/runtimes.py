"""timm's own export, in ONNX Runtime or OpenVINO, each on every core in the way that suits it."""

import concurrent.futures
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from onnxruntime import quantization

from benchmarks.cases import NETWORK_TILES, TIMM_NAMES

SCRATCH = tempfile.TemporaryDirectory()


def network(name: str, precision: str, size: int) -> Callable[[], object]:
    """From normalised float32 images, where ours begins at uint8."""
    images, path = (
        np.random.default_rng(0).standard_normal((NETWORK_TILES, 3, size, size), np.float32),
        Path(SCRATCH.name, "a.onnx"),
    )
    model, batches = (
        timm.create_model(TIMM_NAMES[name], pretrained=True, num_classes=8).eval(),
        np.split(images, NETWORK_TILES // 2),
    )
    torch.onnx.export(model, (torch.from_numpy(batches[0]),), path, input_names=["x"], dynamo=False)
    if precision == "int8":
        examples = ({"x": batch} for batch in batches[:4])

        class Examples(quantization.CalibrationDataReader):
            def get_next(self) -> dict[str, np.ndarray] | None:
                return next(examples, None)

        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path, path := path.with_name("b.onnx"), Examples(), per_channel=True, activation_type=unsigned
        )
    if os.environ["PEER_MODE"].startswith("openvino"):
        import openvino

        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
        queue = openvino.AsyncInferQueue(openvino.Core().compile_model(path, "CPU", settings))
        return lambda: ([queue.start_async(batch) for batch in batches], queue.wait_all())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, pool = onnxruntime.InferenceSession(path, options), concurrent.futures.ThreadPoolExecutor(os.cpu_count())
    return lambda: list(pool.map(lambda batch: session.run(None, {"x": batch}), batches))
