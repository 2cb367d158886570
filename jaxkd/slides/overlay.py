"""A slide's picture beside its map, with a legend and a scale bar."""

import colorsys
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jaxkd.files import atomically
from jaxkd.slides.grid import Grid

Colour = tuple[int, ...]
GLASS, MISSING = -1, -2  # cells with no class
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_COLOURS = ["f0e442", "d55e00", "009e73", "0072b2", "56b4e9", "e69f00", "cc79a7", "999999", "5b3a9b", "8c510a"]
_MOST_LISTED, _LINE, _MARGIN, _LEAST_SIDE = 40, 34, 16, 700


def palette(count: int) -> list[Colour]:
    more = (colorsys.hsv_to_rgb(0.618 * number % 1, 0.75, 0.9) for number in range(count))
    colours = [tuple(bytes.fromhex(each)) for each in _COLOURS] + [tuple(round(255 * c) for c in each) for each in more]
    return colours[:count]


def draw_overlay(
    target: Path,
    title: str,
    picture: Image.Image,
    grid: Grid,
    cells: np.ndarray,
    unfamiliar: np.ndarray,
    areas: Mapping[str, float],
    glass: int | None,
) -> None:
    """The map starts at the top left corner, and keeps the slide's proportions. `areas` are in the classes' order."""
    zoom, bounds = max(1, _LEAST_SIDE / max(picture.size)), grid.slide.bounds
    width, height = (round(side * zoom) for side in picture.size)
    # Each pixel asks which cell it lies in, so that nothing drifts where the last cells are cut short.
    rows = ((np.arange(height) + 0.5) * bounds.height / height // grid.step[0]).astype(int)
    columns = ((np.arange(width) + 0.5) * bounds.width / width // grid.step[1]).astype(int)
    painted, colours = cells[rows[:, None], columns], palette(len(areas))
    paint = Image.fromarray(np.array([*colours, (0, 0, 0), (0, 0, 0)], np.uint8)[painted])
    picture = picture.resize((width, height))
    tinted = Image.blend(picture.convert("L").convert("RGB"), paint, 0.55)
    mapped = Image.composite(tinted, picture, Image.fromarray(painted != GLASS))
    stripes = unfamiliar[rows[:, None], columns] & (np.add.outer(np.arange(height), np.arange(width)) % 10 == 0)
    mapped.paste("black", mask=Image.fromarray(stripes))

    total = sum(area for place, area in enumerate(areas.values()) if place != glass)
    slide_area = bounds.width * bounds.height * grid.slide.mpp**2 / 1e6
    lines: list[tuple[Colour | None, str]] = [
        (None, title),
        (None, f"Tissue: {total:.2f} mm², {total / slide_area:.0%} of the slide"),
    ]
    listed = sorted(sorted(enumerate(areas.items()), key=lambda each: -each[1][1])[:_MOST_LISTED])
    lines += [
        (colours[n], f"{name}: {area:.2f} mm²" + f", {area / (total or 1):.0%}" * (n != glass))
        for n, (name, area) in listed
    ]
    if unfamiliar.any():
        lines.append((None, f"Striped: unlike any training tile, {unfamiliar.sum() / np.sum(cells >= 0):.0%}"))
    if (cells == MISSING).any():
        lines.append(((0, 0, 0), f"Unreadable: {np.sum(cells == MISSING)} tile(s)"))
    _save_with_legend(target, mapped, lines, bounds.width * grid.slide.mpp / width)


def _save_with_legend(target: Path, mapped: Image.Image, lines: list[tuple[Colour | None, str]], mpp: float) -> None:
    from matplotlib import get_data_path  # Pillow's own font has no accents, Greek or Cyrillic

    font = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 22)
    wide = max(math.ceil(font.getlength(text[:80])) for _, text in lines) + _LINE
    page = Image.new("RGB", (mapped.width + wide + 2 * _MARGIN, max(mapped.height, _LINE * (len(lines) + 3))), "white")
    page.paste(mapped)
    draw, left = ImageDraw.Draw(page), mapped.width + _MARGIN
    for number, (colour, text) in enumerate(lines):
        top = _MARGIN + number * _LINE
        if colour:
            draw.rectangle((left, top, left + 24, top + 24), colour)
        draw.text((left + _LINE * bool(colour), top), text[:80], "black", font)
    decade = 10 ** math.floor(math.log10(wide * mpp))
    length, top = max(each * decade for each in (1, 2, 5) if each * decade <= wide * mpp), _LINE * (len(lines) + 1)
    draw.rectangle((left, top, left + length / mpp, top + 4), "black")
    draw.text((left, top + 10), f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm", "black", font)
    with atomically(target) as draft:
        page.save(draft, "png", compress_level=1)
