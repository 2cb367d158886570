"""Which cells of a slide hold tissue. Each is judged from the pixels near it, so a slide may be all tissue, or none."""

import io
import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image

from jaxkd.images.decode import Unreadable
from jaxkd.images.glass import LEAST_DETAIL, SAMPLE_MPP, Evidence, evidence, holds_tissue
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.support import cache
from jaxkd.support.threads import ahead

_VERSION = 2  # raise it when the rule changes, and old masks go unread
_BLOCK = 384  # samples that are judged at once
_FIELD = 75  # µm: a speck in a smaller cell is judged on a field of this size
_FAT_CELL = 150  # µm
_SOLID = 0.25  # of a cell is dense or stained, where fat has less
_PARTS = 3  # across a cell, for telling how much of it the tissue reaches
_FINE_PART, _MOST_FINE_PARTS = 9, 8  # µm, and across a cell: for measuring its tissue
_LONGEST_PICTURE = 2000


class Mask(NamedTuple):
    tissue: np.ndarray  # a bool for each cell. One that cannot be read counts as tissue
    near_empty: np.ndarray  # of those, the ones beside glass that hold only a sliver or a speck
    picture: np.ndarray  # of the slide
    parts: np.ndarray  # (rows, columns, n, n) bools: where in each cell the tissue is


def worth_cutting(grid: Grid, mask: Mask) -> np.ndarray:
    """The places of the cells that make good unlabelled tiles."""
    return in_reading_order(mask.tissue & ~mask.near_empty & grid.whole_cells)


def find_tissue(grid: Grid) -> Mask:
    def made() -> bytes:
        np.savez(file := io.BytesIO(), *_mask(grid))
        return file.getvalue()

    return Mask(*np.load(io.BytesIO(cache.remembered(cache.key_of("mask", _VERSION, grid.key), made))).values())


def _mask(grid: Grid) -> Mask:
    from scipy import ndimage  # slow to import

    shares, reach, picture, marked = _survey(grid)
    solid = np.maximum(shares.dense, shares.stained)
    field, fat_cell = (
        [max(1, round(size / step / grid.slide.mpp)) for step in grid.step] for size in (_FIELD, _FAT_CELL)
    )
    nearby = ndimage.uniform_filter(np.maximum(shares.clear_detail, solid), field) >= 0.999 * LEAST_DETAIL
    tissue = holds_tissue(np, shares) & (nearby | (solid >= _SOLID))
    # The inside of a fat cell is as clear as glass, and is known by the thin walls around it.
    walls, rim = tissue & (solid < _SOLID) & (reach > 0.25), max(fat_cell)
    tissue |= ndimage.grey_closing(np.pad(walls, rim, "symmetric"), fat_cell)[rim:-rim, rim:-rim] & (solid < _SOLID)
    # A crumb of dirt or ink has no tissue beside it.
    tissue &= ndimage.maximum_filter(tissue & (reach > 0.25), [max(3, each | 1) for each in fat_cell])
    at_edge = tissue & ndimage.maximum_filter(~tissue, 3)
    return Mask(tissue, at_edge & (reach < 0.25), picture, _parts(grid, tissue, at_edge, marked))


def _parts(grid: Grid, tissue: np.ndarray, at_edge: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """A cell at the edge holds tissue as far as there are signs of it, with gaps up to a fat cell's size filled."""
    from scipy import ndimage

    rows, columns, count, _ = marked.shape
    flat = (marked & tissue[..., None, None]).swapaxes(1, 2).reshape(rows * count, columns * count)
    gap = [round(_FAT_CELL / grid.slide.mpp / step * count) | 1 for step in grid.step]
    rim = max(gap)
    closed = ndimage.grey_closing(np.pad(flat, rim, "symmetric"), gap)[rim:-rim, rim:-rim]
    closed = closed.reshape(rows, count, columns, count).swapaxes(1, 2)
    return np.where(at_edge[..., None, None], closed, tissue[..., None, None])


def _survey(grid: Grid) -> tuple[Evidence, np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's shares of evidence, the share of its parts that have any, a picture, and its marked fine parts."""
    bounds, (rows, columns) = grid.slide.bounds, grid.shape
    sample = max(1, SAMPLE_MPP / grid.slide.mpp, grid.window[0] / grid.tile_size[0])  # in level-0 pixels
    span, scale = max(1, int(_BLOCK * sample / max(grid.step))), min(1, _LONGEST_PICTURE / max(bounds[2:]))
    picture = Image.new("RGB", (max(1, round(bounds.width * scale)), max(1, round(bounds.height * scale))), "white")
    found = np.ones((len(Evidence._fields) + 1, rows, columns), np.float32)
    count = int(np.clip(round(min(grid.step) * grid.slide.mpp / _FINE_PART), 1, _MOST_FINE_PARTS))
    marked = np.ones((rows, columns, count, count), bool)

    def judge(row: int, column: int, span: int) -> bool:
        """False where the file is damaged."""
        box, judged = grid.cells(row, column, span, span), found[:, row : row + span, column : column + span]
        corner = (box.x - bounds.x, box.y - bounds.y) * 2
        left, top, right, bottom = (round(each * scale) for each in np.add((0, 0, box.width, box.height), corner))
        width, height = (max(1, round(side / sample)) for side in box[2:])
        try:
            seen = grid.slide.read(box, max(width, right - left), max(height, bottom - top), sharp=False)
        except Unreadable:
            return False
        if right > left and bottom > top:
            picture.paste(Image.fromarray(seen).resize((right - left, bottom - top), Image.Resampling.BOX), (left, top))
        samples = np.asarray(Image.fromarray(seen).resize((width, height), Image.Resampling.BOX))
        down, across = (
            np.minimum(np.arange(count + 1) * step, side) * length / side
            for count, step, side, length in zip(judged.shape[1:], grid.step, box[:1:-1], (height, width), strict=True)
        )
        judged[:], marked[row : row + span, column : column + span] = _by_cell(samples, down, across, count)
        return True

    corners = list(itertools.product(range(0, rows, span), range(0, columns, span)))
    for (row, column), whole in zip(corners, ahead(lambda corner: judge(*corner, span), corners), strict=True):
        for down, across in () if whole else np.ndindex(found[0, row : row + span, column : column + span].shape):
            judge(row + down, column + across, 1)
    return Evidence(*found[:-1]), found[-1], np.asarray(picture), marked


def _by_cell(samples: np.ndarray, down: np.ndarray, across: np.ndarray, fine: int) -> tuple[np.ndarray, np.ndarray]:
    """`down` and `across` are the edges of the cells, in samples."""
    marks = evidence(np, samples[None].astype(np.float32))
    maps = np.concatenate([*marks, marks.clear_detail | marks.dense_detail | marks.stained]).astype(np.float32)
    shares = _averaging(down, len(samples)) @ maps[:-1] @ _averaging(across, samples.shape[1]).T

    def by_part(count: int) -> np.ndarray:
        means = _averaging(down, len(samples), count) @ maps[-1] @ _averaging(across, samples.shape[1], count).T
        return means.reshape(len(down) - 1, count, -1, count).swapaxes(1, 2)

    reach = (by_part(_PARTS) >= LEAST_DETAIL).mean((2, 3))
    parts = by_part(fine)  # one counts if it is about half as full as the cell's fullest, so that edges even out
    return np.concatenate([shares, reach[None]]), parts >= np.maximum(
        LEAST_DETAIL, 0.4 * parts.max((2, 3), keepdims=True)
    )


def _averaging(edges: np.ndarray, length: int, parts: int = 1) -> np.ndarray:
    """A matrix that averages each part of each cell, less the cell's rim, into which its neighbours bleed."""
    rims = np.minimum(1, np.diff(edges) / 6)
    cuts = np.linspace(edges[:-1] + rims, edges[1:] - rims, parts + 1).T
    starts, ends, places = cuts[:, :-1].reshape(-1, 1), cuts[:, 1:].reshape(-1, 1), np.arange(length)
    overlap = np.maximum(0, np.minimum(ends, places + 1) - np.maximum(starts, places))
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)
