"""Data parallelism: every device has the whole model and a part of each batch."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxkd.support.errors import Refusal

_WHOLE, _BY_EXAMPLE = PartitionSpec(), PartitionSpec("batch")


def compute_dtype(name: str) -> np.dtype:
    """`auto` is bfloat16 on a GPU or TPU, and float32 on a CPU."""
    if name == "auto":
        name = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jax.numpy.dtype(name)


def at_precision(dtype: np.dtype) -> Any:
    """A decorator. Left to itself, an accelerator multiplies float32 with as few as 8 bits of mantissa."""
    exact = dtype == np.float32 and jax.default_backend() != "cpu"
    return jax.default_matmul_precision("float32") if exact else lambda function: function


def training_mesh(batch_size: int) -> Mesh:
    """All devices or, on one host, the most that the batch divides among."""
    devices = jax.devices()
    count = max(each for each in range(1, len(devices) + 1) if batch_size % each == 0)
    if count < len(devices) and jax.process_count() > 1:
        raise Refusal(f"train.batch_size is {batch_size}. Make it a multiple of the {len(devices)} devices.")
    return Mesh(np.array(devices[:count]), "batch")


def whole(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, _WHOLE)


def by_example(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, _BY_EXAMPLE)


def replicated(tree: Any, mesh: Mesh | None = None) -> Any:
    """A copy of host arrays on each device of `mesh`, or else of this host."""
    sharding = whole(mesh or _own_mesh())
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(sharding, np.asarray(leaf)), tree)


def on_every_device(function: Callable[[Any, jax.Array], Any]) -> Callable[[Any, np.ndarray], Any]:
    """Compiles `function(weights, batch)`, which treats each example alone, for all of this host's devices."""
    if jax.local_device_count() > 1:
        specs = (_WHOLE, _BY_EXAMPLE)
        function = jax.shard_map(function, mesh=_own_mesh(), in_specs=specs, out_specs=_BY_EXAMPLE, check_vma=False)
    jitted, programs, lock = jax.jit(function), {}, threading.Lock()

    def run(weights: Any, batch: np.ndarray) -> Any:
        with lock:  # or each thread would compile it
            if batch.shape not in programs:
                programs[batch.shape] = jitted.lower(weights, batch).compile()
        return programs[batch.shape](weights, batch)

    return run


@functools.cache
def _own_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), "batch")
