"""Training batches, as a function of the step alone, so that a resumed run sees the same ones."""

import functools
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh

from jaxkd.data.store import Store
from jaxkd.hardware import devices
from jaxkd.images.preprocessing import Stain
from jaxkd.images.stain import normalise_cached
from jaxkd.support.threads import ahead, in_batches


@functools.lru_cache(maxsize=8)
def _shuffle(count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(count)


def batch_at(step: int, count: int, size: int, seed: tuple[int, ...]) -> np.ndarray:
    """Positions among `count` tiles. A batch runs on into the next shuffle: none is padded, no tile dropped."""
    first, offset = divmod(step * size, count)
    epochs = range(first, first + (offset + size - 1) // count + 1)
    return np.concatenate([_shuffle(count, seed, epoch) for epoch in epochs])[offset : offset + size]


def _take(tiles: jax.Array, positions: jax.Array) -> jax.Array:
    return tiles[positions]


def training_batches(
    store: Store,
    stain: Stain | None,
    parts: Sequence[tuple[np.ndarray, int]],
    seed: tuple[int, ...],
    steps: Sequence[int],
    mesh: Mesh,
) -> Iterator[tuple[np.ndarray, jax.Array]]:
    """Each step's rows and their uint8 tiles: from a copy on the device, or streamed from their files.

    `parts` are sets of rows, each with the number of its tiles in a batch.
    """
    rows = np.concatenate([each for each, _ in parts])
    starts = np.cumsum([0, *(len(each) for each, _ in parts)])

    def positions(step: int) -> np.ndarray:
        drawn = [batch_at(step, len(each), size, seed) for each, size in parts]
        return np.concatenate([start + each for start, each in zip(starts, drawn, strict=False)])

    def read(wanted: np.ndarray) -> np.ndarray:
        return normalise_cached(stain, store.take(wanted)) if stain else store.take(wanted)

    def streamed(at: np.ndarray) -> tuple[np.ndarray, jax.Array]:
        shape = (len(at), *store.scale.working_size, 3)  # a host reads only its own devices' part
        tiles = jax.make_array_from_callback(shape, sharding, lambda part: read(rows[at][part[0] if part else ...]))
        return rows[at], tiles

    sharding = devices.by_example(mesh)
    if store.resident is None:
        return ahead(streamed, map(positions, steps))
    on_device, take = (
        devices.replicated(np.concatenate(list(ahead(read, in_batches(rows, 16)))), mesh),
        jax.jit(_take, out_shardings=sharding),
    )
    return ((rows[at], take(on_device, at)) for at in map(positions, steps))
