"""What runs a model's two halves: ONNX Runtime on a CPU. `jax_engine` has the other."""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxkd.runtime.session import runner

_TILES_A_TASK = 4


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


def onnx_engine(graphs: Graphs) -> Engine:
    """Tiles go through one at a time: their maps stay in a core's cache, and no answer depends on its batch."""
    one = _on_first_use(graphs.embed)

    def embed(tiles: np.ndarray) -> np.ndarray:
        return np.concatenate([one(tile[None]) for tile in tiles])

    return Engine(embed, _on_first_use(graphs.head), _TILES_A_TASK, _digest(graphs.embed))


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
