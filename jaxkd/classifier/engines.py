"""What runs a model's two halves: ONNX Runtime on a CPU. `jax_engine` has the other."""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxkd.images.resize import Size
from jaxkd.runtime.session import runner


class Engine(NamedTuple):
    embed: Callable[[np.ndarray], np.ndarray]  # threads may share it
    head: Callable[[np.ndarray], np.ndarray]
    batch_size: int
    key: str  # differs between any two engines whose features could


class Graphs(NamedTuple):
    """A model as ONNX. One with no head yet has an empty `head`."""

    embed: bytes
    head: bytes
    precision: str  # of the convolutions: int8 or float32
    source: str = ""  # the digest of the model that they were derived from


def onnx_engine(graphs: Graphs, input_size: Size) -> Engine:
    """Batches are small, so that a layer's maps stay in a core's cache."""
    batch_size = max(1, min(16, 2 * 192**2 // (input_size[0] * input_size[1])))
    return Engine(_on_first_use(graphs.embed), _on_first_use(graphs.head), batch_size, _digest(graphs.embed))


def _on_first_use(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Features that are all in the cache need no network."""
    made, lock = functools.cache(lambda: runner(graph)), threading.Lock()

    def run(batch: np.ndarray) -> np.ndarray:
        with lock:
            ready = made()
        return ready(batch)

    return run


def _digest(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()[:32]
