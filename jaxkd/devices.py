"""Data parallelism: every device has the whole model and a part of each batch."""

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxkd import memory
from jaxkd.data.store import ahead
from jaxkd.errors import Refusal
from jaxkd.models.convolution import compiler_options

_WHOLE, _BY_EXAMPLE = PartitionSpec(), PartitionSpec("batch")
_AT_ONCE = 3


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
    jitted, programs, lock = jax.jit(function, compiler_options=compiler_options()), {}, threading.Lock()

    def run(weights: Any, batch: np.ndarray) -> Any:
        with lock:  # or each thread would compile it
            if batch.shape not in programs:
                with memory.compiling():
                    programs[batch.shape] = jitted.lower(weights, batch).compile()
        return programs[batch.shape](weights, batch)

    return run


@functools.cache
def _own_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), "batch")


def in_full_batches(run: Callable[[np.ndarray], Any], batches: Iterable[np.ndarray], size: int) -> Iterator[Any]:
    """Pads short batches, so that `run` compiles once, and keeps several under way."""

    def start(numbered: tuple[int, np.ndarray]) -> tuple[Any, int]:
        number, batch = numbered
        unit = jax.local_device_count() if (number, len(batch)) == (0, 1) else size  # a lone tile is worth a program
        return run(np.resize(batch, (len(batch) + -len(batch) % unit, *batch.shape[1:]))), len(batch)

    # One batch's layers are too small to keep a CPU's cores busy.
    numbered = enumerate(batches)
    started = ahead(start, numbered, 2, _AT_ONCE) if jax.default_backend() == "cpu" else map(start, numbered)
    for (output, count), _ in itertools.pairwise(itertools.chain(started, [(None, 0)])):
        yield jax.tree.map(operator.itemgetter(slice(count)), jax.device_get(output))
