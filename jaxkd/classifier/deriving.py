"""Derives a model's ONNX graphs from its Flax module."""

import importlib.metadata

import numpy as np
import onnx

from jaxkd.classifier.engines import Graphs
from jaxkd.classifier.forward import Forward
from jaxkd.images.decode import digest
from jaxkd.runtime.graph import to_onnx
from jaxkd.support import cache

_VERSION = importlib.metadata.version("jaxkd"), 1  # raise it when a translation changes, and old graphs go unread


def float32_graphs(forward: Forward, keep: bool) -> Graphs:
    """With `keep` the backbone's goes through the cache. May raise `Untranslatable`."""

    def embed() -> bytes:
        return to_onnx(forward.fixed(forward.embed), {"working": forward.tile}, "features").SerializeToString()

    graph = cache.remembered(cache.key_of("graph", _VERSION, forward.embedding_key), embed) if keep else embed()
    return Graphs(graph, head_graph(forward, graph), "float32")


def int8_graph(forward: Forward, float32: bytes, examples: np.ndarray, keep: bool) -> bytes | None:
    """None for a network with no convolutions."""

    def embed() -> bytes:
        from jaxkd.runtime import quantising  # slow to import

        return quantising.quantised(float32, examples) if quantising.has_convolutions(float32) else b""

    key = cache.key_of("int8", _VERSION, forward.embedding_key, digest(examples))
    return (cache.remembered(key, embed) if keep else embed()) or None


def head_graph(forward: Forward, embed: bytes) -> bytes:
    if forward.network.head_name not in forward.variables["params"]:
        return b""
    width = onnx.load_from_string(embed).graph.output[0].type.tensor_type.shape.dim[1].dim_value
    features = np.zeros(width, np.float32)
    return to_onnx(forward.fixed(forward.head), {"features": features}, "scores").SerializeToString()
