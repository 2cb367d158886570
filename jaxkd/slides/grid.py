"""The cells that a slide is divided into, and the tile that stands for each."""

import dataclasses
import functools
import math

import numpy as np
import shapely

from jaxkd.images.decode import Unreadable
from jaxkd.slides.formats import Box
from jaxkd.slides.reading import Slide
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal

MOST_CELLS = 20_000_000
MOST_ENLARGEMENT = 4.2  # a 5× scan still serves a model of 20× tiles, if poorly
_BAND = 16  # rows of cells that are read together, so that the slide's own tiles are decoded about once


@dataclasses.dataclass(frozen=True)
class Grid:
    """Cells cover the slide exactly: those at its right and bottom edges are cut short.

    A cell's tile is centred on it, and moved inward where it would pass the edge. Pairs are (height, width).
    """

    slide: Slide
    tile_size: tuple[int, int]  # as the tiles are given out
    window: tuple[int, int]  # a tile in level-0 pixels
    step: tuple[int, int]

    @classmethod
    def over(cls, slide: Slide, tile_size: tuple[int, int], mpp: float, stride: int | None = None) -> "Grid":
        """For tiles at `mpp`, which are `stride` of their own pixels apart, or else touch."""
        if (enlargement := slide.mpp / mpp) > MOST_ENLARGEMENT:
            raise Refusal(f"{slide.path} has {slide.mpp:.3g} µm/px, too coarse for tiles of {mpp:.3g}. Check both.")
        height, width, down, across = (
            max(1, round(side / enlargement)) for side in (*tile_size, stride or tile_size[0], stride or tile_size[1])
        )
        grid = cls(slide, tile_size, (height, width), (down, across))
        if math.prod(grid.shape) > MOST_CELLS:
            raise Refusal(f"{slide.path} would have more than the limit of {MOST_CELLS:,} tiles. Raise --stride.")
        return grid

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.slide.bounds.height // self.step[0]), -(-self.slide.bounds.width // self.step[1])

    @functools.cached_property
    def key(self) -> str:
        """For the cache. It changes with the file."""
        path = self.slide.path.resolve()
        file = path, path.stat().st_size, path.stat().st_mtime_ns
        return key_of(file, self.slide.mpp, self.tile_size, self.window, self.step)

    @property
    def whole_cells(self) -> np.ndarray:
        """Those that the edge does not cut short, whose tiles overlap no others."""
        whole = np.zeros(self.shape, bool)
        whole[: self.slide.bounds.height // self.step[0], : self.slide.bounds.width // self.step[1]] = True
        return whole

    def squares(self, places: np.ndarray) -> np.ndarray:
        """The outlines of these cells' tiles."""
        x, y, width, height = np.array([self.tile_box(*place) for place in places.tolist()]).reshape(-1, 4).T
        return shapely.box(x, y, x + width, y + height)

    def cells(self, row: int, column: int, rows: int = 1, columns: int = 1) -> Box:
        bounds, (down, across) = self.slide.bounds, self.step
        left, top = int(column) * across, int(row) * down
        width, height = min(columns * across, bounds.width - left), min(rows * down, bounds.height - top)
        return Box(bounds.x + left, bounds.y + top, width, height)

    def cell_boxes(self, places: np.ndarray) -> np.ndarray:
        """`cells` for many places at once, as rows."""
        corners, step = places[:, ::-1] * self.step[::-1], self.step[::-1]
        return np.hstack([corners + self.slide.bounds[:2], np.minimum(step, self.slide.bounds[2:] - corners)])

    def tile_box(self, row: int, column: int) -> Box:
        return self.tile_around(self.cells(row, column))

    def tile_around(self, cell: Box) -> Box:
        bounds = self.slide.bounds
        height, width = min(self.window[0], bounds.height), min(self.window[1], bounds.width)
        x = min(max(cell.x + (cell.width - width) // 2, bounds.x), bounds.x + bounds.width - width)
        y = min(max(cell.y + (cell.height - height) // 2, bounds.y), bounds.y + bounds.height - height)
        return Box(x, y, width, height)

    def tile(self, box: Box) -> np.ndarray | None:
        """None where the file is damaged. A slide that is smaller than a tile is mirrored at its edge."""
        (height, width), window = self.tile_size, self.window
        try:
            found = self.slide.read(box, -(-width * box.width // window[1]), -(-height * box.height // window[0]))
        except Unreadable:
            return None
        if found.shape[:2] == self.tile_size:
            return found
        return np.pad(found, ((0, height - found.shape[0]), (0, width - found.shape[1]), (0, 0)), mode="symmetric")


def in_reading_order(wanted: np.ndarray) -> np.ndarray:
    """The (row, column) of each true cell."""
    rows, columns = np.nonzero(wanted)
    return np.stack([rows, columns], 1)[np.lexsort((rows, columns, rows // _BAND))]
