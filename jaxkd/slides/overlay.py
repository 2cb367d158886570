"""A slide's picture beside its map, with a legend and a scale bar."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image, ImageDraw

from jaxkd.data.colours import Colour
from jaxkd.slides.grid import Grid
from jaxkd.support import fonts
from jaxkd.support.files import from_disk

GLASS, MISSING = -1, -2  # cells with no class
_MOST_LISTED, _LINE, _MARGIN, _LEAST_SIDE, _TEXT = 40, 34, 16, 700, 22


class ClassArea(NamedTuple):
    name: str
    colour: Colour
    mm2: float
    is_tissue: bool


def draw_overlay(
    target: Path,
    title: str,
    picture: Image.Image,
    grid: Grid,
    cells: np.ndarray,
    unfamiliar: np.ndarray,
    areas: Sequence[ClassArea],
) -> None:
    """The map starts at the top left corner, and keeps the slide's proportions. `areas` are in the classes' order."""
    zoom, bounds = max(1, _LEAST_SIDE / max(picture.size)), grid.slide.bounds
    width, height = (round(side * zoom) for side in picture.size)
    # Each pixel asks which cell it lies in, so that nothing drifts where the last cells are cut short.
    rows = ((np.arange(height) + 0.5) * bounds.height / height // grid.step[0]).astype(int)
    columns = ((np.arange(width) + 0.5) * bounds.width / width // grid.step[1]).astype(int)
    painted, colours = cells[rows[:, None], columns], [each.colour for each in areas]
    paint = Image.fromarray(np.array([*colours, (0, 0, 0), (0, 0, 0)], np.uint8)[painted])
    picture = picture.resize((width, height))
    tinted = Image.blend(picture.convert("L").convert("RGB"), paint, 0.55)
    mapped = Image.composite(tinted, picture, Image.fromarray(painted != GLASS))
    stripes = unfamiliar[rows[:, None], columns] & (np.add.outer(np.arange(height), np.arange(width)) % 10 == 0)
    mapped.paste("black", mask=Image.fromarray(stripes))

    total = sum(each.mm2 for each in areas if each.is_tissue)
    slide_area = bounds.width * bounds.height * grid.slide.mpp**2 / 1e6
    lines: list[tuple[Colour | None, str]] = [
        (None, from_disk(title)),
        (None, f"Tissue: {total:.2f} mm², {total / slide_area:.0%} of the slide"),
    ]
    listed = sorted(areas, key=lambda each: -each.mm2)[:_MOST_LISTED]
    lines += [
        (colour, f"{name}: {mm2:.2f} mm²" + (f", {mm2 / (total or 1):.0%}" if is_tissue else ", not tissue"))
        for name, colour, mm2, is_tissue in sorted(listed, key=areas.index)
    ]
    if unfamiliar.any():
        lines.append((None, f"Striped: unlike any training tile, {unfamiliar.sum() / np.sum(cells >= 0):.0%}"))
    if (cells == MISSING).any():
        lines.append(((0, 0, 0), f"Unreadable: {np.sum(cells == MISSING)} tile(s)"))
    _save_with_legend(target, mapped, lines, bounds.width * grid.slide.mpp / width)


def _save_with_legend(target: Path, mapped: Image.Image, lines: list[tuple[Colour | None, str]], mpp: float) -> None:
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
