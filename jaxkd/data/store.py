"""Decoded tiles: checked once, then kept in memory if they fit, or read again when they are wanted."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from jaxkd.data.tiles import Tile
from jaxkd.images.decode import Unreadable, digest
from jaxkd.images.resize import Size
from jaxkd.images.scale import SAME_SCALE, Scale
from jaxkd.support.errors import Refusal, some
from jaxkd.support.threads import WORKERS, ahead, in_batches, progress

_SIZE_SAMPLE = 25


def usual_scale(tiles: Sequence[Tile], longest_side: int, mpp: float | None = None) -> Scale:
    """The commonest µm/px, unless it is given, and the commonest size in an even sample of the tiles at that."""
    scales = collections.Counter(tile.mpp for tile in tiles if tile.mpp)
    mpp = mpp or max(scales, key=scales.__getitem__, default=None)
    tiles = [tile for tile in tiles if not mpp or abs((tile.mpp or mpp) / mpp - 1) <= SAME_SCALE] or tiles

    def size(tile: Tile) -> Size | None:
        try:
            return tile.pixels().shape[:2]
        except Unreadable:
            return None  # the store lists these

    sizes = collections.Counter(filter(None, ahead(size, tiles[:: max(1, len(tiles) // _SIZE_SAMPLE)])))
    usual = max(sizes, key=lambda size: (sizes[size], size), default=(1, 1))
    return Scale.within(usual, mpp, longest_side)


class Store:
    """The pixels of `tiles` at one scale. Refuses if any cannot be read."""

    def __init__(self, tiles: Sequence[Tile], scale: Scale, resident_bytes: float) -> None:
        self.tiles, self.scale, size = tiles, scale, scale.working_size
        self.sizes: collections.Counter[Size] = collections.Counter()
        fits = len(tiles) * size[0] * size[1] * 3 <= resident_bytes
        self.resident = np.empty((len(tiles), *size, 3), np.uint8) if fits else None

        def scan(row: int) -> tuple[Size, str] | Unreadable:
            try:
                pixels = tiles[row].pixels()
            except Unreadable as error:
                return error
            if self.resident is not None:
                self.resident[row] = scale.bring(pixels, tiles[row].mpp)
            return pixels.shape[:2], digest(pixels)

        digests, broken = [], []
        # Several to a task, since handing over a small tile takes a fifth as long as decoding it.
        parts = in_batches(np.arange(len(tiles)), min(16, 1 + len(tiles) // (16 * WORKERS)))
        found = itertools.chain.from_iterable(ahead(lambda rows: list(map(scan, rows)), parts))
        scans = progress(found, "Reading tiles", len(tiles))
        for tile, scanned in zip(tiles, scans, strict=True):
            if isinstance(scanned, Unreadable):
                broken.append(f"{tile.path} ({scanned})")
            else:
                self.sizes[scanned[0]] += 1
                digests.append(scanned[1])
        if broken:
            raise Refusal(f"Mend or remove the {len(broken)} unreadable tile(s): {some(broken)}.")
        self.digests = np.array(digests)

    def pixels(self, row: int, scale: Scale | None = None) -> np.ndarray:
        """At the store's scale, or at a model's own, such as a saved teacher's."""
        tile = self.tiles[row]
        if scale and scale != self.scale:
            return scale.bring(self._read(tile), tile.mpp or self.scale.mpp)
        return self.scale.bring(self._read(tile), tile.mpp) if self.resident is None else self.resident[row]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([self.pixels(row) for row in rows]) if self.resident is None else self.resident[rows]

    def batches(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        return ahead(self.take, in_batches(rows, size))

    @staticmethod
    def _read(tile: Tile) -> np.ndarray:
        try:
            return tile.pixels()
        except Unreadable as error:
            raise Refusal(f"{tile.path} can no longer be read ({error}). Restore it and run again.") from None
