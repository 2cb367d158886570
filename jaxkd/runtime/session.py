"""Runs a graph in ONNX Runtime."""

from collections.abc import Callable

import numpy as np
import onnxruntime


def runner(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """For a graph of one input and one output. It uses the calling thread alone, and threads may share it.

    Whole batches side by side keep cores busier than one layer divided among them, and leave none spinning.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {name: batch})[0]
