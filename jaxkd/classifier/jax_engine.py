"""Runs a model in JAX: on a GPU or TPU, as the reference, and where it has no ONNX form."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxkd.classifier.engines import Engine
from jaxkd.classifier.forward import Forward
from jaxkd.hardware import devices
from jaxkd.support.cache import key_of

_HEAD_BATCH = 256


def jax_engine(forward: Forward, dtype_name: str) -> Engine:
    height, width = forward.preprocessing.input_size
    pixels = (8 if jax.default_backend() == "cpu" else 128) * 192**2
    batch_size = jax.local_device_count() * min(256, 1 << (max(1, pixels // (height * width)).bit_length() - 1))
    dtype, variables = devices.compute_dtype(dtype_name), devices.replicated(forward.variables)
    embed, head = _programs(Forward(forward.network, forward.preprocessing, {}), dtype)
    return Engine(
        functools.partial(_in_full_batches, functools.partial(embed, variables), batch_size),
        functools.partial(_in_full_batches, functools.partial(head, variables), _HEAD_BATCH * jax.local_device_count()),
        batch_size,
        key_of(forward.embedding_key, dtype, jax.default_backend()),
    )


_compiled: dict[str, tuple[Any, Any]] = {}


def _programs(shape: Forward, dtype: np.dtype) -> tuple[Any, Any]:
    """Compiled once, however many checkpoints and phases bring new weights."""
    if (key := key_of(shape, dtype, id(type(shape.network)))) not in _compiled:
        embed = devices.at_precision(dtype)(functools.partial(shape.embed, dtype=dtype))
        head = devices.at_precision(np.dtype(np.float32))(shape.head)
        _compiled[key] = devices.on_every_device(embed), devices.on_every_device(head)
    return _compiled[key]


def _in_full_batches(run: Callable[[np.ndarray], jax.Array], size: int, rows: np.ndarray) -> np.ndarray:
    """Pads the last batch, so that `run` compiles once and a tile's answer does not depend on its company."""
    padded = np.resize(rows, (len(rows) + -len(rows) % size, *rows.shape[1:]))
    return np.concatenate(jax.device_get([run(batch) for batch in np.split(padded, len(padded) // size)]))[: len(rows)]
