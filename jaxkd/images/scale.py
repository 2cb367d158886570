"""The one rule that brings an image to a model's scale."""

import dataclasses
from typing import Any

import numpy as np

from jaxkd.images.resize import Size, conform, scaled
from jaxkd.support.errors import Refusal

SAME_SCALE = 0.05  # scales that differ by less, as scanners of one magnification do, count as one
PLAUSIBLE_MPP = (0.05, 20)  # 72 to 1200 dpi, which image editors write, are 353 to 21


def check_mpp(option: str, value: float | None) -> None:
    if value is not None and not PLAUSIBLE_MPP[0] <= value <= PLAUSIBLE_MPP[1]:
        raise Refusal(f"{option} is {value}. Set it from {PLAUSIBLE_MPP[0]} up to {PLAUSIBLE_MPP[1]} µm/px.")


@dataclasses.dataclass(frozen=True)
class Scale:
    """Tiles of `tile_size` at `mpp`, held at `working_size`, which is smaller for large photos."""

    tile_size: Size
    mpp: float | None
    working_size: Size

    @classmethod
    def within(cls, tile_size: Size, mpp: float | None, longest_side: int) -> "Scale":
        return cls(tile_size, mpp, scaled(tile_size, min(longest_side, max(tile_size))))

    @property
    def working_mpp(self) -> float | None:
        return self.mpp and self.mpp * self.tile_size[0] / self.working_size[0]

    def field(self, size: Size, mpp: float | None) -> Size:
        """The pixels of an image that show as much tissue as a tile does. With no scale to go by, all of them."""
        if not (mpp and self.mpp):
            return size
        height, width = (max(1, round(side * self.mpp / mpp)) for side in self.tile_size)
        wanted = (width, height) if (size[0] - size[1]) * (height - width) < 0 else (height, width)
        return size if np.allclose(size, wanted, rtol=SAME_SCALE) else wanted

    def bring(self, pixels: np.ndarray, mpp: float | None = None) -> np.ndarray:
        """An image of any size, at `mpp` if that is known, as uint8 at the working size."""
        return conform(middle(np, pixels, self.field((pixels.shape[0], pixels.shape[1]), mpp)), self.working_size)


def middle(xp: Any, images: Any, size: Size) -> Any:
    """The middle of (..., height, width, 3) images, cut or mirrored to `size`. `xp` is numpy or jax.numpy."""
    spare = np.subtract(images.shape[-3:-1], size)
    top, left = np.maximum(spare, 0) // 2
    images = images[..., top : top + size[0], left : left + size[1], :]
    if (spare >= 0).all():
        return images
    margins = [(gap // 2, gap - gap // 2) for gap in np.maximum(-spare, 0).tolist()]
    return xp.pad(images, [*[(0, 0)] * (images.ndim - 3), *margins, (0, 0)], mode="symmetric")
