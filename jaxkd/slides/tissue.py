"""Which cells hold tissue. Each is judged alone, so a slide may be all tissue, or none."""

import itertools

import numpy as np
from PIL import Image
from scipy import ndimage

from jaxkd.data.decode import Unreadable
from jaxkd.data.glass import holds_tissue
from jaxkd.data.store import ahead
from jaxkd.slides.grid import Grid

MASK_MPP = 4.0  # fine enough to see the walls of fat cells
_BLOCK = 2048  # level-0 pixels that are read at once
_LARGEST_HOLE = 200**2  # µm², about a large fat cell


def find_tissue(grid: Grid) -> tuple[np.ndarray, Image.Image]:
    """A bool for each cell, and a picture of the slide. A cell that cannot be read counts as tissue."""
    tall, wide = (max(8, round(step * grid.slide.mpp / MASK_MPP)) for step in grid.step)
    (rows, columns), bounds = grid.shape, grid.slide.bounds
    span = max(1, _BLOCK // max(grid.step))
    scale = min(1, 2000 / max(bounds.width, bounds.height))
    picture = Image.new("RGB", (max(1, round(bounds.width * scale)), max(1, round(bounds.height * scale))), "white")
    mask = np.ones((rows, columns), bool)

    def judge(row: int, column: int, span: int) -> None:
        box, judged = grid.cells(row, column, span, span), mask[row : row + span, column : column + span]
        left, top, right, bottom = (
            round(each * scale)
            for each in np.add((0, 0, box.width, box.height), (box.x - bounds.x, box.y - bounds.y) * 2)
        )
        width, height = -(-box.width * wide // grid.step[1]), -(-box.height * tall // grid.step[0])
        try:
            seen = grid.slide.read(box, max(width, right - left), max(height, bottom - top), sharp=False)
        except Unreadable:
            for down, across in np.ndindex(judged.shape if span > 1 else (0, 0)):
                judge(row + down, column + across, 1)
            return
        if right > left and bottom > top:
            picture.paste(Image.fromarray(seen).resize((right - left, bottom - top)), (left, top))
        samples = np.asarray(Image.fromarray(seen).resize((width, height), Image.Resampling.BOX))
        samples = np.pad(samples, ((0, -height % tall), (0, -width % wide), (0, 0)), mode="symmetric")
        by_cell = samples.reshape(len(judged), tall, -1, wide, 3)[:, 1:-1, :, 1:-1].swapaxes(
            1, 2
        )  # neighbours bleed in
        judged[:] = holds_tissue(np, by_cell.reshape(*judged.shape, -1, 3).astype(np.float32))

    corners = itertools.product(range(0, rows, span), range(0, columns, span))
    for _ in ahead(lambda corner: judge(*corner, span), corners):
        pass
    return _without_small_holes(mask, _LARGEST_HOLE / (grid.step[0] * grid.step[1] * grid.slide.mpp**2)), picture


def _without_small_holes(mask: np.ndarray, most_cells: float) -> np.ndarray:
    """The inside of a fat cell is as clear as glass."""
    holes = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)[0]
    return mask | (np.bincount(holes.ravel()) <= most_cells)[holes] & (holes > 0)
