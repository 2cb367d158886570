"""A slide's pixels at any scale. Places are in level-0 pixels."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openslide
from PIL import Image

from jaxkd.data.decode import Unreadable, to_rgb
from jaxkd.errors import Refusal

MOST_PLAIN_PIXELS = 500_000_000  # of an image that has no tiles, and so is read whole
PLAUSIBLE_MPP = (0.05, 20)  # 72 to 1200 dpi, which image editors write, are 353 to 21
_CACHE_BYTES = 1 << 26


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@contextlib.contextmanager
def any_size(path: Path) -> Iterator[Image.Image]:
    """Opens an image past Pillow's limit on size, since slides have one of their own."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            yield image
    finally:
        Image.MAX_IMAGE_PIXELS = limit


class Slide:
    """`bounds` is the scanned part, whose corner QuPath calls (0, 0). Threads may share a slide."""

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path = path
        try:
            self._source = _Pyramid(path) if openslide.OpenSlide.detect_format(path) else _Plain(path)
        except (openslide.OpenSlideError, OSError, Unreadable, SyntaxError, ValueError) as error:
            raise Refusal(f"{path} cannot be read as a slide ({error}). Copy or convert it again.") from None
        self.bounds = self._source.bounds
        stated = (mpp, mpp) if mpp else self._source.mpp
        if not all(stated):
            raise Refusal(f"{path} does not say its µm/px. Give --mpp: about 0.5 for a 20× scan, and 0.25 for 40×.")
        if not PLAUSIBLE_MPP[0] <= stated[0] <= PLAUSIBLE_MPP[1] or not math.isclose(*stated, rel_tol=0.05):
            said = " by ".join(dict.fromkeys(f"{each:.3g}" for each in stated))
            raise Refusal(f"{path}: {said} µm/px is not plausible for a slide. Give the true value as --mpp.")
        self.mpp = stated[0]

    def read(self, box: Box, width: int, height: int, sharp: bool = True) -> np.ndarray:
        """The box as uint8 of that size, from the coarsest level that has the detail. May raise `Unreadable`."""
        enough = 1.02 * box.width / width
        level = max((n for n, each in enumerate(self._source.downsamples) if each <= enough), default=0)
        downsample = self._source.downsamples[level]
        left, top, across, down = (each / downsample for each in box)
        # From whole pixels of that level, which OpenSlide would otherwise blur by interpolating.
        corner = round(int(left) * downsample), round(int(top) * downsample)
        inner = left % 1, top % 1, left % 1 + across, top % 1 + down
        image = self._source.region(corner, level, (math.ceil(inner[2]), math.ceil(inner[3])))
        # Lanczos keeps the sharpness of a scan made at that scale, which texture depends on.
        resample = Image.Resampling.LANCZOS if sharp else Image.Resampling.BOX
        return np.asarray(image.resize((width, height), resample, inner))


class _Pyramid:
    def __init__(self, path: Path) -> None:
        self.path, self.cache = path, openslide.OpenSlideCache(_CACHE_BYTES)
        self.handle = self._open()
        told, (width, height) = self.handle.properties, self.handle.dimensions
        whole = Box(0, 0, width, height)._asdict()
        self.bounds = Box(*(int(told.get(f"openslide.bounds-{name}", value)) for name, value in whole.items()))
        self.mpp = float(told.get("openslide.mpp-x", 0)), float(told.get("openslide.mpp-y", 0))
        self.downsamples: tuple[float, ...] = self.handle.level_downsamples

    def _open(self) -> openslide.OpenSlide:
        handle = openslide.OpenSlide(self.path)
        handle.set_cache(self.cache)
        return handle

    def region(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        try:
            image = self.handle.read_region(corner, level, size)
        except openslide.OpenSlideError:
            # After one error a handle fails every read, so only a new one can tell whether this place is damaged.
            try:
                fresh = self._open()
                image, self.handle = fresh.read_region(corner, level, size), fresh
            except openslide.OpenSlideError as error:
                raise Unreadable(str(error)) from None
        glass = Image.new("RGB", size, "white")
        glass.paste(image, mask=image)
        return glass


class _Plain:
    downsamples = (1.0,)

    def __init__(self, path: Path) -> None:
        with any_size(path) as image:
            if image.width * image.height > MOST_PLAIN_PIXELS:
                raise Refusal(
                    f"{path} has no tiles, and is past the limit of {MOST_PLAIN_PIXELS:,} pixels for such a file. "
                    "Convert it to a tiled TIFF."
                )
            self.bounds = Box(0, 0, *image.size)
            across, down = (25400 / float(each) if each > 1 else 0.0 for each in image.info.get("dpi", (0, 0)))
            self.mpp = across, down
            self.image = to_rgb(image)

    def region(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        return self.image.crop((*corner, corner[0] + size[0], corner[1] + size[1]))
