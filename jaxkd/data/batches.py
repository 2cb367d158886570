"""Training batches, as a function of the step alone, so that a resumed run sees the same ones."""

import functools
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jaxkd.data.store import Store, ahead


@functools.lru_cache(maxsize=8)
def _shuffle(count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(count)


def batch_at(step: int, count: int, size: int, seed: tuple[int, ...]) -> np.ndarray:
    """Positions among `count` tiles. A batch runs on into the next shuffle: none is padded, no tile dropped."""
    first, offset = divmod(step * size, count)
    epochs = range(first, first + (offset + size - 1) // count + 1)
    return np.concatenate([_shuffle(count, seed, epoch) for epoch in epochs])[offset : offset + size]


_take = jax.jit(lambda tiles, positions: tiles[positions])


def training_batches(
    store: Store, parts: Sequence[tuple[np.ndarray, int]], seed: tuple[int, ...], steps: Sequence[int]
) -> Iterator[tuple[np.ndarray, jax.Array]]:
    """Each step's rows and their uint8 tiles: from a copy on the device, or streamed from their files.

    `parts` are sets of rows, each with the number of its tiles in a batch.
    """
    rows = np.concatenate([each for each, _ in parts])
    starts = np.cumsum([0, *(len(each) for each, _ in parts)])

    def positions(step: int) -> np.ndarray:
        drawn = [batch_at(step, len(each), size, seed) for each, size in parts]
        return np.concatenate([start + each for start, each in zip(starts, drawn, strict=False)])

    if store.resident is None:
        return ahead(lambda at: (rows[at], jax.device_put(store.take(rows[at]))), map(positions, steps))
    on_device = jax.device_put(store.take(rows))
    return ((rows[at], _take(on_device, at)) for at in map(positions, steps))
