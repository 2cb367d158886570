"""Decoded tiles: checked once, then kept in memory if they fit, or read again when they are wanted."""

import collections
import concurrent.futures
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from jaxkd.data.decode import Unreadable
from jaxkd.data.resize import Size, conform
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal

A = TypeVar("A")
B = TypeVar("B")
WORKERS = min(16, os.cpu_count() or 1)
_SIZE_SAMPLE = 25


def ahead(work: Callable[[A], B], items: Iterable[A], lead: int = WORKERS, workers: int = WORKERS) -> Iterator[B]:
    """`map` on threads, which keep only a few items ahead of the reader so that memory stays bounded."""
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        started = (pool.submit(work, item) for item in items)
        waiting = collections.deque(itertools.islice(started, 2 * lead))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield waiting.popleft().result()


def digest(pixels: np.ndarray) -> str:
    hashed = hashlib.sha256(repr(pixels.shape).encode())
    hashed.update(np.ascontiguousarray(pixels).data)
    return hashed.hexdigest()[:32]


def usual_size(tiles: Sequence[Tile]) -> Size:
    """The commonest size in an even sample of `tiles`."""

    def size(tile: Tile) -> Size | None:
        try:
            return tile.pixels().shape[:2]
        except Unreadable:
            return None  # the store lists these

    sizes = collections.Counter(filter(None, ahead(size, tiles[:: max(1, len(tiles) // _SIZE_SAMPLE)])))
    return max(sizes, key=lambda size: (sizes[size], size), default=(1, 1))


class Store:
    """The pixels of `tiles` at one size. Refuses, naming them all, if any cannot be read."""

    def __init__(self, tiles: Sequence[Tile], size: Size, resident_bytes: float) -> None:
        self.tiles, self.size = tiles, size
        self.sizes: collections.Counter[Size] = collections.Counter()
        self._change: Callable[[np.ndarray], np.ndarray] = lambda pixels: pixels
        fits = len(tiles) * size[0] * size[1] * 3 <= resident_bytes
        self.resident = np.empty((len(tiles), *size, 3), np.uint8) if fits else None

        def scan(row: int) -> tuple[Size, str] | Unreadable:
            try:
                pixels = tiles[row].pixels()
            except Unreadable as error:
                return error
            if self.resident is not None:
                self.resident[row] = conform(pixels, size)
            return pixels.shape[:2], digest(pixels)

        digests, broken = [], []
        # Several to a task, since handing over a small tile takes a fifth as long as decoding it.
        parts = in_batches(np.arange(len(tiles)), min(16, 1 + len(tiles) // (16 * WORKERS)))
        found = itertools.chain.from_iterable(ahead(lambda rows: list(map(scan, rows)), parts))
        scans = tqdm(found, "Reading tiles", len(tiles), leave=False, disable=None)
        for tile, scanned in zip(tiles, scans, strict=True):
            if isinstance(scanned, Unreadable):
                broken.append(f"{tile.path} ({scanned})")
            else:
                self.sizes[scanned[0]] += 1
                digests.append(scanned[1])
        if broken:
            raise Refusal(f"Mend or remove the {len(broken)} unreadable tile(s): {'; '.join(broken)}.")
        self.digests = np.array(digests)

    def transform(self, change: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> None:
        """From now on `take` gives `rows` after `change`, which maps a batch of tiles to a batch."""
        self._change = change
        if self.resident is not None:
            for part in tqdm(in_batches(rows, 16), "Normalising stain", leave=False, disable=None):
                self.resident[part] = change(self.resident[part])

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self.resident is not None:
            return self.resident[rows]
        return self._change(np.stack([conform(self._read(self.tiles[row]), self.size) for row in rows]))

    def batches(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        return ahead(self.take, in_batches(rows, size))

    @staticmethod
    def _read(tile: Tile) -> np.ndarray:
        try:
            return tile.pixels()
        except Unreadable as error:
            raise Refusal(f"{tile.path} can no longer be read ({error}). Restore it and run again.") from None


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
