"""Derives a model's ONNX graphs from its Flax module."""

import importlib.metadata

import numpy as np
import onnx

from jaxkd.classifier.engines import Graphs
from jaxkd.classifier.forward import Forward
from jaxkd.images.decode import digest
from jaxkd.images.stain import normalise_cached
from jaxkd.runtime.graph import joined, to_onnx
from jaxkd.support import cache

_VERSION = importlib.metadata.version("jaxkd"), 1  # raise it when a translation changes, and old graphs go unread


def float32_graphs(forward: Forward, keep: bool) -> Graphs:
    """With `keep` the backbone's goes through the cache. May raise `Untranslatable`."""

    def embed() -> bytes:
        return _after_stain(forward, _network(forward))

    graph = cache.remembered(cache.key_of("graph", _VERSION, forward.embedding_key), embed) if keep else embed()
    return Graphs(graph, head_graph(forward, graph), "float32")


def int8_graph(forward: Forward, float32: bytes, examples: np.ndarray, keep: bool) -> bytes | None:
    """None for a network with no convolutions."""

    def embed() -> bytes:
        from jaxkd.runtime import quantising  # slow to import

        target = forward.preprocessing.stain
        network = _network(forward) if target else onnx.load_from_string(float32)
        if not quantising.has_convolutions(network):
            return b""
        return _after_stain(
            forward, quantising.quantised(network, normalise_cached(target, examples) if target else examples)
        )

    key = cache.key_of("int8", _VERSION, forward.embedding_key, digest(examples))
    return (cache.remembered(key, embed) if keep else embed()) or None


def _network(forward: Forward) -> onnx.ModelProto:
    first = "normalised" if forward.preprocessing.stain else "working"
    return to_onnx(forward.fixed(forward.network_features), {first: forward.tile}, "features")


def _after_stain(forward: Forward, network: onnx.ModelProto) -> bytes:
    """The stain step is kept apart until now, since quantising takes minutes over its thousands of nodes."""
    if forward.preprocessing.stain:
        network = joined([to_onnx(forward.normalised, {"working": forward.tile}, "normalised"), network])
    return network.SerializeToString()


def head_graph(forward: Forward, embed: bytes) -> bytes:
    if forward.network.head_name not in forward.variables["params"]:
        return b""
    width = onnx.load_from_string(embed).graph.output[0].type.tensor_type.shape.dim[1].dim_value
    features = np.zeros(width, np.float32)
    return to_onnx(forward.fixed(forward.head), {"features": features}, "scores").SerializeToString()
