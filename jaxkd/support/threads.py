"""Work spread over threads, in order and in bounded memory."""

import collections
import concurrent.futures
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from tqdm import tqdm

A = TypeVar("A")
B = TypeVar("B")
# Those that this process may use, which under Slurm or taskset are fewer than the machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(16, CORES)


def ahead(work: Callable[[A], B], items: Iterable[A], lead: int = WORKERS, workers: int = WORKERS) -> Iterator[B]:
    """`map` on threads, which keep only a few items ahead of the reader."""
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        started = (pool.submit(work, item) for item in items)
        waiting = collections.deque(itertools.islice(started, 2 * lead))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield waiting.popleft().result()


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def batched(items: Iterable[A], size: int) -> Iterator[list[A]]:
    waiting = iter(items)
    return iter(lambda: list(itertools.islice(waiting, size)), [])


def progress(items: Iterable[A], title: str, total: int | None = None) -> Iterable[A]:
    """With a bar, in a terminal."""
    return tqdm(items, title, total, leave=False, disable=None)
