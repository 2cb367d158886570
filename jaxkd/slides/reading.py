"""A slide's pixels at any scale. Places are in level-0 pixels."""

import itertools
import logging
import math
from pathlib import Path

import numpy as np
from PIL import Image

from jaxkd.images.scale import PLAUSIBLE_MPP, SAME_SCALE
from jaxkd.slides.formats import Box, open_slide
from jaxkd.support.errors import Refusal

log = logging.getLogger(__name__)
_MOST_READ = 2048  # px across, for a view


class Slide:
    """`bounds` is the scanned part, whose corner QuPath calls (0, 0). Threads may share a slide.

    `mpp` overrides the file's own µm/px, and `mpp_if_missing` is used only where that is absent or not plausible.
    """

    def __init__(self, path: Path, mpp: float | None = None, mpp_if_missing: float | None = None) -> None:
        self.path = path
        try:
            self._source = open_slide(path)
        except (Refusal, MemoryError):
            raise
        except Exception as error:  # image decoders raise many kinds
            raise Refusal(f"{path} cannot be read as a slide ({error}). Copy or convert it again.") from None
        self.bounds, stated = self._source.bounds, self._source.mpp
        own = stated[0] if _plausible(stated[0]) and math.isclose(*stated, rel_tol=SAME_SCALE) else None
        chosen = mpp or own or mpp_if_missing
        if not chosen and not all(stated):
            raise Refusal(f"{path} does not say its µm/px. Give --mpp: about 0.5 for a 20× scan, and 0.25 for 40×.")
        if not chosen or not _plausible(chosen):
            said = " by ".join(dict.fromkeys(f"{each:.3g}" for each in ([chosen] if chosen else stated)))
            raise Refusal(f"{path}: {said} µm/px is not plausible for a slide. Give the true value as --mpp.")
        if chosen != own:
            log.warning(
                "%s: %.4g µm/px is used, %s.",
                path.name,
                chosen,
                f"and overrides its own {own:.4g}" if own else "as it states none",
            )
        self.mpp: float = chosen

    def read(self, box: Box, width: int, height: int, sharp: bool = True) -> np.ndarray:
        """The box as uint8 of that size, from the coarsest level that has the detail. May raise `Unreadable`."""
        level = self._level_for(box.width / width)
        downsample = self._source.downsamples[level]
        left, top, across, down = (each / downsample for each in box)
        # From whole pixels of that level, which OpenSlide would otherwise blur by interpolating.
        corner = round(int(left) * downsample), round(int(top) * downsample)
        inner = left % 1, top % 1, left % 1 + across, top % 1 + down
        image = self._source.region(corner, level, (math.ceil(inner[2]), math.ceil(inner[3])))
        # Lanczos keeps the sharpness of a scan made at that scale, which texture depends on.
        resample = Image.Resampling.LANCZOS if sharp else Image.Resampling.BOX
        return np.asarray(image.resize((width, height), resample, inner))

    def view(self, square: Box, side: int) -> Image.Image:
        """For the eye, in bounded memory whatever levels the file has. What is off the slide is white."""
        picture, zoom, (x, y, width, height) = Image.new("RGB", (side, side), "white"), side / square.width, self.bounds
        most = int(_MOST_READ * self._source.downsamples[self._level_for(1 / zoom)])
        right, bottom = min(square.x + square.width, x + width), min(square.y + square.height, y + height)
        for left, top in itertools.product(range(max(square.x, x), right, most), range(max(square.y, y), bottom, most)):
            edges = left, top, min(left + most, right), min(top + most, bottom)
            start, end = np.rint(np.subtract(edges, square[:2] * 2) * zoom).astype(int).reshape(2, 2)
            if (end > start).all():
                pixels = self.read(Box(left, top, edges[2] - left, edges[3] - top), *(end - start).tolist())
                picture.paste(Image.fromarray(pixels), tuple(start))
        return picture

    def _level_for(self, reduction: float) -> int:
        return max((n for n, each in enumerate(self._source.downsamples) if each <= 1.02 * reduction), default=0)


def _plausible(mpp: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]
