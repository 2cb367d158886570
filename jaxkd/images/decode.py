"""Image files to 8-bit RGB, and telling a slide's file from a tile's."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin

SUFFIXES = {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# MIRAX, DICOM and Hamamatsu's VMS are several files each. Of the last two, name one file.
SLIDE_SUFFIXES = {".bif", ".btf", ".czi", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
MOST_PIXELS = 8192 * 8192
GREY_STACK = "it has a grey page for each channel or plane, so its colours are not known; save it as one RGB image"
FEW_BITS = "it is 16-bit but uses 14 bits or fewer, so would be near black; save it as 8-bit RGB"
_TIMES_A_TILE, _LEAST_SIDE = 4, 512
_TILE_WIDTH_TAG = 322
_lifting_the_limit = threading.Lock()

# Scanners' colour profiles run to 20 MB, and Pillow calls a PNG damaged if one is past this limit.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 1 << 26)


class Unreadable(Exception):
    """Says why one image cannot be used, without naming it."""


def decode(file: IO[bytes]) -> np.ndarray:
    with Image.open(file) as image:
        return to_array(image)


def to_array(image: Image.Image) -> np.ndarray:
    """A tile as (height, width, 3) uint8."""
    if image.width * image.height > MOST_PIXELS:
        raise Unreadable(f"{image.width}×{image.height} px is past the limit for a tile, 8192×8192")
    return np.asarray(to_rgb(image))


def to_rgb(image: Image.Image) -> Image.Image:
    """Loaded, with anything transparent on white, as glass is."""
    if image.mode in ("I", "F"):
        raise Unreadable("32-bit values have no set range; save it as 8-bit RGB")
    if image.format == "TIFF" and image.mode.startswith(("L", "I;16")) and getattr(image, "n_frames", 1) > 1:
        raise Unreadable(GREY_STACK)
    # Pillow keeps the high byte of 16-bit colour, and only its decoder's arguments tell of that.
    deep = image.mode.startswith("I;16") or any(";16" in str(part[3]) for part in getattr(image, "tile", ()))
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.load()
    image = image if image.mode == "RGB" else image.convert("RGB")
    if deep and np.max(image.getextrema()) < 64:
        raise Unreadable(FEW_BITS)
    return image


def digest(pixels: np.ndarray) -> str:
    hashed = hashlib.sha256(repr(pixels.shape).encode())
    hashed.update(np.ascontiguousarray(pixels).data)
    return hashed.hexdigest()[:32]


@contextlib.contextmanager
def any_size(path: Path) -> Iterator[Image.Image]:
    """Opens an image past Pillow's limit on size, since slides have one of their own."""
    with _lifting_the_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            with Image.open(path) as image:
                yield image
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def kind_of(path: Path, tile_side: int, photos_are_tiles: bool = False) -> str:
    """`slide`, `tile`, or nothing if it cannot be opened.

    A slide has a scanner's format, or is tiled and larger than a tile, or is plain and several times as large.
    """
    if path.suffix.lower() in {*SLIDE_SUFFIXES, ".dcm"}:
        return "slide"
    is_tiff = path.suffix.lower() in (".tif", ".tiff")
    if photos_are_tiles and not is_tiff:
        return "tile"
    try:
        with any_size(path) as image:
            side, tiled = max(image.size), _TILE_WIDTH_TAG in getattr(image, "tag_v2", ())
    except Exception:  # image decoders raise many kinds. A large TIFF that Pillow cannot open may still be a slide
        return "slide" * (is_tiff and path.is_file() and path.stat().st_size > 1 << 18)
    if photos_are_tiles and not tiled:
        return "tile"
    return "slide" if side > (tile_side if tiled else max(_TIMES_A_TILE * tile_side, _LEAST_SIDE)) else "tile"
