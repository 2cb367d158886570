"""What the page shows at one time: a slide, or a gallery of tiles. Either is a list of numbered cells."""

import dataclasses
import functools
import os
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.model import Classifier
from jaxkd.data.folders import file_tile
from jaxkd.data.tiles import Tile, origin_of, tile_file_name
from jaxkd.images.decode import Unreadable
from jaxkd.labelling.project import Project
from jaxkd.slides.cutting import save_tile
from jaxkd.slides.finding import SlideFile, fingerprint
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid
from jaxkd.slides.mapping import cells_source
from jaxkd.slides.picks import in_surroundings
from jaxkd.slides.tissue import find_tissue, worth_cutting
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk, make_lasting
from jaxkd.support.threads import ahead

PICTURE = 512  # px across, of a slide's pictures at every zoom
_MOST_OPEN = 4
_resolved = functools.cache(os.path.realpath)
_open_slide = functools.lru_cache(_MOST_OPEN)(SlideFile.open)


class SlideField:
    """Cells are numbered row by row. Anything here may raise a `Refusal`, if the slide cannot be read."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, self.key, self.file = project, name, project.slides[name]
        self.name, self.problem, self._lock = from_disk(name), "", threading.Lock()
        self._found: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def grid(self) -> Grid:
        assert self.project.mpp
        self.record  # noqa: B018 (it refuses another slide of this name, whose labels these are not)
        return Grid.over(_open_slide(self.file), self.project.tile_size, self.project.mpp)

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        record = {"path": str(self.file.path), "file": fingerprint(self.file.path), "mpp": _open_slide(self.file).mpp}
        before, out = self.project.memory.get("slides", {}).get(self.key, record), self.project.out
        if before["file"] != record["file"]:
            raise Refusal(f"{out} has tiles of another file called {self.name}. Rename this one, or change --out.")
        if before["mpp"] != record["mpp"]:
            raise Refusal(f"{out} has tiles of {self.name}, cut as {before['mpp']} µm/px. Give that, or change --out.")
        return record | {"given_mpp": self.file.mpp}

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        return self.grid.shape

    def described(self) -> dict[str, Any]:
        slide = (grid := self.grid).slide
        return {"size": slide.bounds[2:], "mpp": slide.mpp, "step": grid.step[::-1], "picture": PICTURE}

    def mapped(self) -> np.ndarray:
        """The cells of tissue. The first call surveys the slide."""
        return self._surveyed()[0]

    def worth_asking(self) -> np.ndarray:
        return self._surveyed()[1]

    def _surveyed(self) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            if not self._found:
                mask = find_tissue(grid := self.grid)
                self._found = np.flatnonzero(mask.tissue), worth_cutting(grid, mask) @ (self.shape[1], 1)
            return self._found

    def source(self, model: Classifier, cells: np.ndarray) -> Source[Any]:
        return cells_source(model, self.grid, np.column_stack(np.divmod(cells, self.shape[1])).tolist())

    def tiles(self, cells: Iterable[int], lasting: bool = False) -> dict[int, Tile]:
        """As files, which are cut now if they are not there. A cell where the slide is damaged has none."""
        grid, folder = self.grid, self.project.out / "tiles"

        def cut(cell: int) -> tuple[int, Tile | None]:
            box = grid.tile_box(*divmod(cell, self.shape[1]))
            path = folder / tile_file_name(self.name, box.x, box.y, self.project.mpp or 0)
            if not (path.exists() or save_tile(grid, box, path)):
                return cell, None
            make_lasting(*[path] * lasting)
            tile = file_tile(path, from_disk(path.name))
            return cell, dataclasses.replace(tile, group=self.file.patient or tile.group, slide_names=(self.name,))

        return {cell: tile for cell, tile in ahead(cut, cells) if tile}

    def cell_of(self, tile: Tile) -> int | None:
        """The cell whose tile is nearest, if this one is of the slide."""
        origin = origin_of(from_disk(tile.path))
        if not origin or origin.group != self.name or self.problem:
            return None
        column, row = (int(np.abs(own - at).argmin()) for own, at in zip(self._corners, origin.place, strict=True))
        return row * self.shape[1] + column

    @functools.cached_property
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        grid, (rows, columns) = self.grid, self.shape
        across, down = [grid.tile_box(0, n).x for n in range(columns)], [grid.tile_box(n, 0).y for n in range(rows)]
        return np.array(across), np.array(down)

    def picture(self, cell: int, side: int) -> Image.Image:
        return in_surroundings((grid := self.grid).slide, grid.tile_box(*divmod(cell, self.shape[1])), side)

    def zoomed(self, halvings: int, column: int, row: int) -> Image.Image:
        slide, reach = self.grid.slide, PICTURE << halvings
        return slide.view(Box(slide.bounds.x + column * reach, slide.bounds.y + row * reach, reach, reach), PICTURE)


class Gallery:
    name, problem = "Tiles", ""

    def __init__(self, project: Project) -> None:
        self.every, self.shape = project.tiles, (len(project.tiles), 1)
        self._cells = {_resolved(tile.path): cell for cell, tile in enumerate(self.every)}

    def described(self) -> dict[str, Any]:
        return {"names": [tile.name for tile in self.every]}

    def mapped(self) -> np.ndarray:
        return np.arange(len(self.every))

    worth_asking = mapped

    def source(self, model: Classifier, cells: np.ndarray) -> Source[Any]:
        def read(tile: Tile) -> np.ndarray | None:
            return None if (pixels := _pixels(tile)) is None else model.scale.bring(pixels, tile.mpp)

        return Source(read, [self.every[cell] for cell in cells], cached=True)

    def tiles(self, cells: Iterable[int], lasting: bool = False) -> dict[int, Tile]:
        """Those that can be read."""
        whole = (cell for cell in cells if _pixels(self.every[cell]) is not None)
        return {cell: dataclasses.replace(self.every[cell], label="", carried=None) for cell in whole}

    def cell_of(self, tile: Tile) -> int | None:
        return self._cells.get(_resolved(tile.path))

    def picture(self, cell: int, side: int) -> Image.Image:
        return ImageOps.contain(Image.fromarray(self.every[cell].pixels()), (side, side))


Field = SlideField | Gallery


def _pixels(tile: Tile) -> np.ndarray | None:
    try:
        return tile.pixels()
    except Unreadable:
        return None
