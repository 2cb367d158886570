"""From slides to tile files: all of their tissue, or what has been annotated."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxkd.data.colours import keep_colour
from jaxkd.data.label_tables import Columns
from jaxkd.data.tiles import folder_name, origin_of, tile_file_name
from jaxkd.images.scale import check_mpp
from jaxkd.slides import qupath
from jaxkd.slides.finding import Inputs, SlideFile, fingerprint, named, refuse_another_slide, sort_inputs
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.outlines import tiles_by_class
from jaxkd.slides.reading import Slide
from jaxkd.slides.tissue import find_tissue
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished
from jaxkd.support.files import atomically, from_disk, read_json, to_disk, write_json
from jaxkd.support.threads import ahead, progress

log = logging.getLogger(__name__)
_RECORDS = ".slides.json"


@dataclasses.dataclass
class _Cutter:
    out: Path
    size: int
    stride: int | None
    most: int | None
    mpp: float | None  # of the tiles: the first slide sets it, unless it is given or `out` has tiles already

    def cut(self, slide: Slide, name: str, annotations: Path | None, earlier: Sequence[Path], same: bool) -> list[Path]:
        """`earlier` are the tiles that the folder has of this slide, whose file is the `same` or has changed."""
        self.mpp = self.mpp or slide.mpp
        grid = Grid.over(slide, (self.size, self.size), self.mpp, self.stride)
        outlines = qupath.read_outlines(annotations, slide.bounds) if annotations else []
        by_class = tiles_by_class(grid, outlines, annotations) if annotations else {"": _tissue(grid)}
        wanted: dict[Path, Box] = {}
        for label, boxes in by_class.items():
            kept = np.sort(np.random.default_rng(0).permutation(len(boxes))[: self.most])
            folder = self.out / folder_name(label)
            wanted |= {
                folder / tile_file_name(from_disk(name), boxes[n].x, boxes[n].y, self.mpp): boxes[n] for n in kept
            }
            log.info("%s: %d tiles of %s.", name, len(kept), label or "tissue")
        if stale := sorted((there := set(earlier)) - set(wanted)):
            raise Refusal(f"{self.out} holds other tiles of {name}, such as {stale[0]}. Remove them, or change --out.")
        for label, colour in {each.label: each.colour for each in outlines if each.colour}.items():
            if by_class[label]:
                keep_colour(self.out / folder_name(label), colour)

        def save(path: Path) -> bool:
            if same and path in there:  # and perhaps retouched
                return True
            if (pixels := grid.tile(wanted[path])) is not None:
                with atomically(path) as draft:
                    Image.fromarray(pixels).save(draft, "png", compress_level=1)
            return pixels is not None

        saved = list(progress(ahead(save, wanted), name, len(wanted)))
        if not all(saved):
            log.warning("%s: the file is damaged at %d tile(s), which are left out.", name, saved.count(False))
        return [path for path, whole in zip(wanted, saved, strict=True) if whole]


def tile(
    slides: Inputs,
    out: str | Path,
    size: int = 150,
    target_mpp: float | None = None,
    annotations: str | Path | None = None,
    mpp: float | None = None,
    stride: int | None = None,
    most: int | None = None,
) -> list[Path]:
    """Cuts tiles of tissue into `out`, or with QuPath `annotations` into a folder for each class. Gives their paths.

    `most` limits the tiles of each slide and class. `mpp` is for slides that state none, or one named alone.
    """
    out = Path(out).expanduser().absolute()
    if not 16 <= size <= 8192 or min(stride or 1, most or 1) < 1 or 0 in (stride, most):
        raise Refusal("--size must be from 16 to 8192, and --stride and --most above 0. Mend them.")
    check_mpp("--target-mpp", target_mpp)
    files = sort_inputs(slides, out, "slide", size, mpp, Columns(label=None, split=None))[0]
    with guard.locked(out):
        earlier, target_mpp = _tiles_there(out, size, target_mpp)
        return _cut_all(_Cutter(out, size, stride, most, target_mpp), files, annotations, earlier)


def _cut_all(
    cutter: _Cutter, files: Sequence[SlideFile], annotations: str | Path | None, earlier: dict[str, list[Path]]
) -> list[Path]:
    out, written, problems = cutter.out, [], []
    records = read_json(out / _RECORDS) if (out / _RECORDS).exists() else {}
    found = named(files, records)
    paths = {name: each.path for name, each in found.items()}
    outlines = qupath.files_for(Path(annotations).expanduser(), paths) if annotations else {}
    for name, file in found.items():
        if annotations and name not in outlines:
            log.warning("%s: there are no annotations of that name, so no tiles.", name)
            continue
        try:
            record: dict[str, Any] = {"path": str(file.path), "file": fingerprint(file.path)}
            before = records.get(name, {})
            refuse_another_slide(out, name, before if name in earlier else {}, record)
            same = before.get("file") == record["file"]
            slide = (file := file.as_before(before if same else {})).open()
            how = [cutter.stride, cutter.most, fingerprint(outlines[name]) if outlines else None]
            if name in earlier and same and before["how"][-3:] == how and before.get("mpp", slide.mpp) == slide.mpp:
                log.info("%s: already cut.", name)  # tiles moved or deleted since stay so
                written += earlier[name]
            elif name in earlier and same and before.get("mpp", slide.mpp) != slide.mpp:
                raise Refusal(
                    f"{out} holds tiles of {name}, cut as {before['mpp']} µm/px. Remove them, or change --out."
                )
            else:
                written += cutter.cut(slide, name, outlines.get(name), earlier.get(name, ()), same or not before)
            records[name] = record | {"how": how, "mpp": slide.mpp, "given_mpp": file.mpp}
            write_json(out / _RECORDS, records)
        except Refusal as refusal:
            log.warning("%s: not cut. %s", name, refusal)
            problems.append(str(refusal))
    if problems:
        raise Unfinished(problems)
    return written


def _tissue(grid: Grid) -> list[Box]:
    mask = find_tissue(grid)
    return [grid.tile_box(*place) for place in in_reading_order(mask.tissue & ~mask.near_empty & grid.whole_cells)]


def _tiles_there(out: Path, size: int, mpp: float | None) -> tuple[dict[str, list[Path]], float | None]:
    """The tiles that `out` has already, by slide, and the µm/px that new ones must share with them."""
    by_slide, last = dict[str, list[Path]](), None
    for path in out.rglob("[!.]*.png"):
        if origin := origin_of(from_disk(path.name)):
            by_slide.setdefault(to_disk(origin.group), []).append(path)
            last = path, origin.mpp
    if not last:
        return by_slide, mpp
    with Image.open(last[0]) as image:
        if image.width != size or abs((mpp or last[1]) / last[1] - 1) > 1e-3:
            raise Refusal(f"{out} holds tiles of {image.width} px at {last[1]} µm/px. Match them, or change --out.")
    return by_slide, last[1]
