"""A slide's picture beside its map, with a legend and a scale bar."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import shapely
from PIL import Image, ImageDraw

from jaxkd.data.colours import Colour
from jaxkd.images.resize import scaled
from jaxkd.slides.grid import Grid
from jaxkd.support import fonts

GLASS, MISSING = -1, -2  # cells with no class
_LINE, _MARGIN, _LEAST_SIDE, _TEXT, _THUMBNAIL = 34, 16, 700, 22, 280
Legend = list[tuple[Colour | None, str]]


class Painted(NamedTuple):
    """The map starts at the top left corner, and keeps the slide's proportions."""

    picture: np.ndarray
    grid: Grid
    cells: np.ndarray  # the class of each
    unfamiliar: np.ndarray
    colours: Sequence[Colour]
    regions: Sequence[shapely.Geometry]

    def save(self, legend: Legend, target: Path) -> None:
        mapped, slide = self._at(max(_LEAST_SIDE, *self.picture.shape[:2]), stripes=True)[1], self.grid.slide
        _save_with_legend(target, mapped, legend, slide.bounds.width * slide.mpp / mapped.width)

    def save_thumbnail(self, target: Path) -> None:
        """The slide beside its map or, if it is long, above it."""
        pair = np.stack([np.asarray(each) for each in self._at(_THUMBNAIL, stripes=False)])
        Image.fromarray(np.concatenate(pair, int(pair.shape[2] < 2 * pair.shape[1]))).save(target, "jpeg", quality=85)

    def _at(self, longest: int, stripes: bool) -> tuple[Image.Image, Image.Image]:
        """The picture, and the map over it."""
        grid, bounds = self.grid, self.grid.slide.bounds
        height, width = scaled((self.picture.shape[0], self.picture.shape[1]), longest)
        # Each pixel asks which cell it lies in, so that nothing drifts where the last cells are cut short.
        rows = ((np.arange(height) + 0.5) * bounds.height / height // grid.step[0]).astype(int)
        columns = ((np.arange(width) + 0.5) * bounds.width / width // grid.step[1]).astype(int)
        painted = self.cells[rows[:, None], columns]
        paint = Image.fromarray(np.array([*self.colours, (0, 0, 0), (0, 0, 0)], np.uint8)[painted])
        picture = Image.fromarray(self.picture).resize((width, height), reducing_gap=2)
        tinted = Image.blend(picture.convert("L").convert("RGB"), paint, 0.55)
        mapped = Image.composite(tinted, picture, Image.fromarray(painted != GLASS))
        if stripes:
            diagonals = np.add.outer(np.arange(height), np.arange(width)) % 10 == 0
            mapped.paste("black", mask=Image.fromarray(self.unfamiliar[rows[:, None], columns] & diagonals))
        for ring in shapely.get_rings(shapely.get_parts(self.regions)) if self.regions else ():
            points = (shapely.get_coordinates(ring) - bounds[:2]) * width / bounds.width
            ImageDraw.Draw(mapped).line(points.ravel().tolist(), "black", 1 + longest // 600)
        return picture, mapped


def _save_with_legend(target: Path, mapped: Image.Image, lines: Legend, mpp: float) -> None:
    def write(left: float, top: int, text: str) -> None:
        for piece, font in fonts.runs(text[:80], _TEXT):
            draw.text((left, top + _TEXT - 2), piece, "black", font, anchor="ls")
            left += font.getlength(piece)

    widths = (sum(font.getlength(piece) for piece, font in fonts.runs(text[:80], _TEXT)) for _, text in lines)
    wide = math.ceil(max(widths)) + _LINE
    page = Image.new("RGB", (mapped.width + wide + 2 * _MARGIN, max(mapped.height, _LINE * (len(lines) + 3))), "white")
    page.paste(mapped)
    draw, left = ImageDraw.Draw(page), mapped.width + _MARGIN
    for number, (colour, text) in enumerate(lines):
        top = _MARGIN + number * _LINE
        if colour:
            draw.rectangle((left, top, left + 24, top + 24), colour)
        write(left + _LINE * bool(colour), top, text)
    decade = 10 ** math.floor(math.log10(wide * mpp))
    length, top = max(each * decade for each in (1, 2, 5) if each * decade <= wide * mpp), _LINE * (len(lines) + 1)
    draw.rectangle((left, top, left + length / mpp, top + 4), "black")
    write(left, top + 10, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm")
    target.write_bytes(imagecodecs.png_encode(np.asarray(page), level=1, filter=imagecodecs.PNG.FILTER.SUB))
