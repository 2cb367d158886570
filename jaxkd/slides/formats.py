"""The readers of slides' files. Each has `bounds`, `mpp` across and down, `downsamples` and `region`."""

import functools
import itertools
import threading
import weakref
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import openslide
from PIL import Image

from jaxkd.images.decode import FEW_BITS, GREY_STACK, Unreadable, any_size, to_rgb
from jaxkd.support.errors import Refusal

MOST_PLAIN_PIXELS = 500_000_000  # of an image that has no tiles, and so is read whole
_CACHE_BYTES = 1 << 26
_MICRONS = {"µm": 1, "um": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICRONS_BY_TIFF_UNIT = {2: 25400, 3: 1e4}


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, area: Any) -> "Box":
        left, top, right, bottom = map(round, area.bounds)
        return cls(left, top, right - left, bottom - top)


def open_slide(path: Path) -> "_Pyramid | _Tiff | _Plain":
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor in (None, "generic-tiff") and path.suffix.lower() in (".tif", ".tiff", ".btf"):
        import tifffile

        file = tifffile.TiffFile(path)
        first, series = file.pages.first, file.series[0]
        if first.samplesperpixel == 1 and series.size > first.size:
            raise Unreadable(GREY_STACK)
        # OpenSlide takes no notice of OME's scale, of levels in SubIFDs, or of how many of 16 bits are used.
        if first.is_tiled and (not vendor or file.is_ome or first.subifds or first.dtype != np.uint8):
            return _Tiff(file)
        stated = _ome_mpp(file)
        file.close()
        return _Pyramid(path) if vendor else _Plain(path, stated)
    if not vendor and path.suffix.lower() == ".czi":
        raise Unreadable("OpenSlide reads only some CZI files; export it from QuPath as OME-TIFF")
    return _Pyramid(path) if vendor else _Plain(path)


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

    def __init__(self, path: Path, mpp: tuple[float, float] | None = None) -> None:
        with any_size(path) as image:
            if image.width * image.height > MOST_PLAIN_PIXELS:
                raise Refusal(
                    f"{path} has no tiles, and is past the limit of {MOST_PLAIN_PIXELS:,} pixels for such a file. "
                    "Convert it to a tiled TIFF."
                )
            self.bounds = Box(0, 0, *image.size)
            across, down = (25400 / float(each) if each > 1 else 0.0 for each in image.info.get("dpi", (0, 0)))
            self.mpp = mpp or (across, down)
            self.image = to_rgb(image)

    def region(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        return self.image.crop((*corner, corner[0] + size[0], corner[1] + size[1]))


class _Tiff:
    """A tiled TIFF through tifffile. Of several planes or scenes it reads the first."""

    def __init__(self, file: Any) -> None:
        self.file, self.reading = file, threading.Lock()
        self.levels = [level.pages[0].aspage() for level in file.series[0].levels if level.keyframe.is_tiled]
        first = self.levels[0]
        if first.dtype not in (np.uint8, np.uint16) or first.photometric not in (1, 2, 6) or first.samplesperpixel == 2:
            raise Unreadable("it is not RGB or grey of 8 or 16 bits; save it as 8-bit RGB")
        self.bounds = Box(0, 0, first.imagewidth, first.imagelength)
        self.downsamples = tuple(first.imagewidth / level.imagewidth for level in self.levels)
        unit = _MICRONS_BY_TIFF_UNIT.get(first.resolutionunit, 0)
        across, down = (unit / each if each > 1 else 0.0 for each in first.resolution)
        self.mpp = _ome_mpp(file) or (across, down)
        # Through a weak reference, or the cache would outlive the slide until the next collection of garbage.
        most = max(4, _CACHE_BYTES // (4 * first.tilewidth * first.tilelength))
        self.tile = functools.lru_cache(most)(functools.partial(_Tiff._tile, weakref.proxy(self)))
        if first.dtype == np.uint16:
            stored = np.flatnonzero(self.levels[-1].databytecounts)
            if all(self._segment(-1, index).max() < 1 << 14 for index in stored[:: 1 + len(stored) // 64]):
                raise Unreadable(FEW_BITS)

    def region(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        page, image = self.levels[level], Image.new("RGB", size, "white")
        left, top = (round(each / self.downsamples[level]) for each in corner)
        rows = range(top // page.tilelength, -(-min(top + size[1], page.imagelength) // page.tilelength))
        columns = range(left // page.tilewidth, -(-min(left + size[0], page.imagewidth) // page.tilewidth))
        for row, column in itertools.product(rows, columns):
            if found := self.tile(level, row, column):
                image.paste(found, (column * page.tilewidth - left, row * page.tilelength - top))
        return image

    def _tile(self, level: int, row: int, column: int) -> Image.Image | None:
        """None where it was not scanned."""
        page = self.levels[level]
        across, down = -(-page.imagewidth // page.tilewidth), -(-page.imagelength // page.tilelength)
        planes = range(row * across + column, len(page.databytecounts), across * down)  # one, or one for each colour
        if not all(page.databytecounts[index] for index in planes):
            return None
        pixels = np.concatenate([self._segment(level, index) for index in planes], -1)
        pixels = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.uint8)
        pixels = pixels[: page.imagelength - row * page.tilelength, : page.imagewidth - column * page.tilewidth]
        return to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :4]))

    def _segment(self, level: int, index: int) -> np.ndarray:
        page = self.levels[level]
        with self.reading:
            self.file.filehandle.seek(page.dataoffsets[index])
            content = self.file.filehandle.read(page.databytecounts[index])
        try:
            return page.decode(content, index, jpegtables=page.jpegtables)[0][0]
        except Exception as error:  # image decoders raise many kinds
            raise Unreadable(str(error)) from None


def _ome_mpp(file: Any) -> tuple[float, float] | None:
    pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels") if file.is_ome else None
    told = {} if pixels is None else pixels.attrib
    across, down = (
        float(told.get(f"PhysicalSize{axis}", 0)) * _MICRONS.get(told.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (across, down or across) if across else None
