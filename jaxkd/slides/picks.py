"""Shows tiles that are to be labelled: on a sheet in their surroundings, and on their slides in QuPath."""

import collections
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from jaxkd.data.tiles import Origin, Tile, origin_of
from jaxkd.images.decode import Unreadable
from jaxkd.slides import qupath
from jaxkd.slides.finding import SlideFile
from jaxkd.slides.formats import Box
from jaxkd.slides.reading import Slide
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk, to_disk

_ALONE, _IN_PLACE, _SHEET, _CAPTION = 200, 400, 1700, 26  # px
_AROUND = 3  # tiles across, with the surroundings


def show(sheet: Path, tiles: Sequence[Tile], slides: Mapping[str, SlideFile]) -> None:
    """Each has the number of its row in a spreadsheet, where the header is row 1. GeoJSON goes beside the sheet."""
    pictures = {f"row {row}": Image.fromarray(tile.pixels()) for row, tile in enumerate(tiles, 2)}
    by_slide: dict[str, dict[str, Origin]] = collections.defaultdict(dict)
    for row, tile in zip(pictures, tiles, strict=True):
        if (origin := origin_of(from_disk(tile.path))) and origin.group in slides:
            by_slide[origin.group][row] = origin
    side = _ALONE
    for name, origins in by_slide.items():
        try:
            slide, side = slides[name].open(), _IN_PLACE
        except Refusal:  # it has moved since its tiles were cut
            continue
        boxes = {
            row: Box(*origin.place, *(round(each * origin.mpp / slide.mpp) for each in pictures[row].size))
            for row, origin in origins.items()
        }
        with guard.output(sheet.with_name(to_disk(f"{name}.geojson"))) as draft:
            qupath.write_squares(draft, slide.bounds, boxes)
        for row, box in boxes.items():
            with contextlib.suppress(Unreadable):
                pictures[row] = in_surroundings(slide, box, side)
    with guard.output(sheet) as draft:
        _sheet(pictures, side).save(draft, "png", compress_level=1)


def in_surroundings(slide: Slide, box: Box, side: int) -> Image.Image:
    """The box, framed, in the middle of a square. What is off the slide is white."""
    reach = _AROUND * max(box[2:])
    left, top, zoom = box.x + (box.width - reach) // 2, box.y + (box.height - reach) // 2, side / reach
    picture = slide.view(Box(left, top, reach, reach), side)
    frame = np.subtract((box.x, box.y, box.x + box.width, box.y + box.height), (left, top) * 2) * zoom
    for margin, colour in ((4, "white"), (2, "black")):
        ImageDraw.Draw(picture).rectangle((frame + margin * np.array([-1, -1, 1, 1])).tolist(), None, colour, 2)
    return picture


def _sheet(pictures: Mapping[str, Image.Image], side: int) -> Image.Image:
    across, down = side + 8, side + _CAPTION + 8
    columns = min(len(pictures), max(_SHEET // across, round(len(pictures) ** 0.5)))
    sheet = Image.new("RGB", (across * columns + 8, down * -(-len(pictures) // columns) + 8), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for number, (caption, picture) in enumerate(pictures.items()):
        left, top = 8 + number % columns * across, 8 + number // columns * down
        draw.text((left, top + 2), caption, "black", font)
        sheet.paste(ImageOps.expand(ImageOps.contain(picture, (side, side)), 1, "grey"), (left - 1, top + _CAPTION - 1))
    return sheet
