"""Image files to 8-bit RGB."""

from typing import IO

import numpy as np
from PIL import Image

SUFFIXES = {".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
MOST_PIXELS = 8192 * 8192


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
        raise Unreadable("it is a stack of grey pages; save it as one RGB image")
    # Pillow keeps the high byte of 16-bit colour, and only its decoder's arguments tell of that.
    deep = image.mode.startswith("I;16") or any(";16" in str(part[3]) for part in getattr(image, "tile", ()))
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.load()
    image = image if image.mode == "RGB" else image.convert("RGB")
    if deep and np.max(image.getextrema()) < 64:
        raise Unreadable("it is 16-bit but uses 14 bits or fewer, so would be near black; save it as 8-bit RGB")
    return image
