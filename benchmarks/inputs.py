"""Synthetic images, folders and slides for both sides to work on. They are made once, in the cache."""

import functools
import itertools
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from jaxkd.data import synthetic
from jaxkd.support.cache import cache_folder
from jaxkd.support.files import atomically


@functools.cache
def _square() -> np.ndarray:
    return np.vstack([np.hstack([tile.pixels() for tile in synthetic.tiles()[row::30]]) for row in range(8)])


def _part(image: np.ndarray, height: int, width: int, top: int, left: int) -> np.ndarray:
    return image.take(np.arange(top, top + height) % len(image), 0).take(np.arange(left, left + width) % len(image), 1)


def stained_image(height: int, width: int, top: int = 0, left: int = 0) -> np.ndarray:
    """A part of an endless mosaic of the demo's textures."""
    return _part(_square(), height, width, top, left)


def tile_folder(count: int, size: int, suffix: str = "png") -> Path:
    folder = cache_folder("benchmarks") / f"tiles-{count}-{size}"
    if not folder.exists():
        with atomically(folder) as draft:
            for number in range(count):
                (draft / str(number % 8)).mkdir(parents=True, exist_ok=True)
                pixels = stained_image(size, size, *divmod(number, 701))
                Image.fromarray(pixels).save(draft / str(number % 8) / f"{number}.{suffix}", compress_level=1)
    return folder


def labelled_folder(first: int) -> Path:
    """248 tiles of 150 px, in the demo's four classes."""
    folder = cache_folder("benchmarks") / f"labelled-{first}"
    if not folder.exists():
        with atomically(folder) as draft:
            for label, number in itertools.product(
                {tile.label for tile in synthetic.tiles()}, range(first, first + 62)
            ):
                (draft / label).mkdir(parents=True, exist_ok=True)
                pixels = np.pad(synthetic.texture(label, number), ((0, 54), (0, 54), (0, 0)), mode="symmetric")
                Image.fromarray(pixels).save(draft / label / f"{number}.png")
    return folder


def slide_file(side: int, mpp: float, share: float = 0.7) -> Path:
    """A JPEG pyramid, whose tissue is a square that covers `share` of it."""
    path = cache_folder("benchmarks") / f"noisy-slide-{side}-{mpp}-{share}.tif"

    def tiles(factor: int):
        reach, count = round(side * share**0.5) // factor, -(-side // factor // 256)
        small = np.asarray(Image.fromarray(_square()).reduce(factor))
        for top, left in 256 * np.array(list(np.ndindex(count, count))):
            tile = _part(small, 256, 256, top, left)
            tile -= (
                np.random.default_rng([top, left]).integers(0, 3, tile.shape, np.uint8).clip(None, tile)
            )  # so no two are alike
            tile[max(0, reach - top) :] = tile[:, max(0, reach - left) :] = 242
            yield tile

    if not path.exists():
        with atomically(path) as draft, tifffile.TiffWriter(draft, bigtiff=True) as file:
            for factor in (1, 4, 16):
                file.write(
                    tiles(factor),
                    shape=(side // factor, side // factor, 3),
                    dtype=np.uint8,
                    tile=(256, 256),
                    compression="jpeg",
                    subfiletype=int(factor > 1),
                    resolution=(1e4 / mpp / factor,) * 2,
                    resolutionunit="CENTIMETER",
                    metadata=None,
                )
    return path
