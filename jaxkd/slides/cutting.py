"""From slides to tile files: all of their tissue, or what has been annotated or corrected."""

import collections
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxkd.data.colours import keep_colour
from jaxkd.data.label_tables import Columns
from jaxkd.data.store import usual_scale
from jaxkd.data.tiles import Tile, folder_name, origin_of, tile_file_name
from jaxkd.images.scale import check_mpp
from jaxkd.slides import qupath
from jaxkd.slides.cut_record import CORRECTED, OUTLINED, TISSUE, CutRecord, Place
from jaxkd.slides.finding import Inputs, SlideFile, fingerprint, named, refuse_another_slide, sort_inputs
from jaxkd.slides.formats import Box
from jaxkd.slides.grid import Grid
from jaxkd.slides.outlines import tiles_by_class
from jaxkd.slides.reading import Slide
from jaxkd.slides.tissue import find_tissue, worth_cutting
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished
from jaxkd.support.files import atomically, from_disk, read_json, to_disk, write_json
from jaxkd.support.threads import ahead, progress

log = logging.getLogger(__name__)
_RECORDS = ".slides.json"
USUAL_SIZE = 150
Wanted = dict[Box, dict[str, str]]  # for each tile: the class's folder, by each kind of claim on it


@dataclasses.dataclass
class _Cutter:
    out: Path
    size: int
    stride: int | None
    most: int | None
    mpp: float | None  # of the tiles: the first slide sets it, unless it is given or `out` has tiles already

    def wanted(self, slide: Slide, annotations: Path | None, cut: CutRecord) -> tuple[Grid, Wanted] | None:
        """None for a map that has no corrections."""
        outlines, cells, untouched, _ = qupath.read_labels(annotations, slide.bounds) if annotations else ([], [], 0, 0)
        if untouched and not (outlines or cells):
            return None
        boxes = [Box.around(cell.area) for cell in cells]
        # A corrected cell shows as much tissue as the model's tiles do.
        self.mpp = self.mpp or slide.mpp * (max(max(box[2:]) for box in boxes) / self.size if boxes else 1)
        grid = Grid.over(slide, (self.size, self.size), self.mpp, self.stride)
        wanted: Wanted = collections.defaultdict(dict)
        if annotations:
            by_class = tiles_by_class(grid, outlines, annotations, needed=not cells)
        else:
            by_class = {"": [grid.tile_box(*place) for place in worth_cutting(grid, find_tissue(grid))]}
        for label, own in by_class.items():
            order = sorted(np.random.default_rng(0).permutation(len(own)), key=lambda n: own[n][:2] not in cut)
            for number in sorted(order[: self.most]):
                wanted[own[number]][OUTLINED if label else TISSUE] = folder_name(label)
        for cell, box in zip(cells, boxes, strict=True):
            wanted[grid.tile_around(box)][CORRECTED] = folder_name(cell.label)
        used = {folder for claims in wanted.values() for folder in claims.values()}
        for label, colour in {each.label: each.colour for each in (*cells, *outlines) if each.colour}.items():
            if folder_name(label) in used:
                keep_colour(self.out / self.folder_for(folder_name(label)), colour)
        return grid, {box: {kind: self.folder_for(each) for kind, each in own.items()} for box, own in wanted.items()}

    def folder_for(self, name: str) -> str:
        """A class keeps the spelling that its folder has."""
        return self.spellings.setdefault(name.casefold(), name)

    def __post_init__(self) -> None:
        self.spellings = {path.name.casefold(): path.name for path in self.out.iterdir() if path.is_dir()}

    def cut(self, grid: Grid, name: str, wanted: Wanted, cut: CutRecord, afresh: bool) -> list[Path]:
        """With `afresh`, the slide's file has changed, and tiles that are there get its new pixels."""
        assert self.mpp
        targets: dict[Box, Path] = {}
        for box, claims in wanted.items():
            file = tile_file_name(from_disk(name), box.x, box.y, self.mpp)
            if target := cut.settle((box.x, box.y), claims, file):
                targets[box] = target

        def save(box: Box) -> bool:
            return (targets[box].exists() and not afresh) or save_tile(grid, box, targets[box])  # it may be retouched

        new = collections.Counter(path.parent for path in targets.values() if not path.exists())
        saved = dict(zip(targets, progress(ahead(save, targets), name, len(targets)), strict=True))
        if damaged := [box for box, whole in saved.items() if not whole]:
            log.warning("%s: the file is damaged at %d tile(s), which are left out.", name, len(damaged))
        cut.save(without=[(box.x, box.y) for box in damaged])
        for folder, count in new.items():
            log.info("%s: %d new tiles of %s.", name, count, "tissue" if folder == self.out else folder.name)
        if cut.moved or not new:
            log.info(
                "%s: %d tiles were cut before, of which %d change class.", name, len(targets) - new.total(), cut.moved
            )
        return [path for box, path in targets.items() if saved[box]]


def save_tile(grid: Grid, box: Box, target: Path) -> bool:
    """False where the slide is damaged."""
    if (pixels := grid.tile(box)) is not None:
        with atomically(target) as draft:
            Image.fromarray(pixels).save(draft, "png", compress_level=1)
    return pixels is not None


def tile(
    slides: Inputs,
    out: str | Path,
    size: int | None = None,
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
    files = sort_inputs(slides, out, "slide", USUAL_SIZE, mpp, Columns(label=None, split=None))[0]
    return cut_slides(files, out, size, target_mpp, annotations, stride, most)


def check_scale(size: int | None, target_mpp: float | None) -> None:
    if size is not None and not 16 <= size <= 8192:
        raise Refusal(f"--size is {size}. Set it from 16 to 8192.")
    check_mpp("--target-mpp", target_mpp)


def scale_beside(labelled: Sequence[Tile], size: int | None, mpp: float | None) -> tuple[int | None, float | None]:
    """The size and µm/px at which to cut tiles that are to be learnt from beside these."""
    check_scale(size, mpp)
    if not labelled:
        return size, mpp
    theirs = usual_scale(labelled, 1, mpp)
    if not theirs.mpp:
        raise Refusal("The labelled tiles do not say their µm/px, which slides are cut at. Give it as --target-mpp.")
    if size not in (None, max(theirs.tile_size)):
        raise Refusal(f"The labelled tiles are of {max(theirs.tile_size)} px, and --size is {size}. Leave it out.")
    return max(theirs.tile_size), theirs.mpp


def cut_slides(
    files: Sequence[SlideFile],
    out: Path,
    size: int | None,
    target_mpp: float | None,
    annotations: str | Path | None = None,
    stride: int | None = None,
    most: int | None = None,
) -> list[Path]:
    check_scale(size, target_mpp)
    if any(each is not None and each < 1 for each in (stride, most)):
        raise Refusal("--stride and --most must be above 0. Mend them.")
    with guard.locked(out):
        earlier, size, target_mpp = _tiles_there(out, size, target_mpp)
        return _cut_all(_Cutter(out, size, stride, most, target_mpp), files, annotations, earlier)


def slides_of(folder: Path) -> dict[str, SlideFile]:
    """Those that a folder's tiles were cut from, by the names that the tiles have."""
    records = _records(folder).items()
    return {
        from_disk(name): SlideFile(Path(each["path"]), None, each.get("mpp"), False).as_before(each)
        for name, each in records
    }


def _records(out: Path) -> dict[str, Any]:
    return read_json(out / _RECORDS) if (out / _RECORDS).is_file() else {}


def _cut_all(
    cutter: _Cutter,
    files: Sequence[SlideFile],
    annotations: str | Path | None,
    earlier: Mapping[str, dict[Place, Path]],
) -> list[Path]:
    out, written, problems, records = cutter.out, [], [], _records(cutter.out)
    found = named(files, records)
    paths = {name: each.path for name, each in found.items()}
    outlines = qupath.files_for(Path(annotations).expanduser(), paths) if annotations else {}
    for name, file in found.items():
        if annotations and name not in outlines:
            log.warning("%s: there are no annotations of that name, so no tiles.", name)
            continue
        try:
            record: dict[str, Any] = {"path": str(file.path), "file": fingerprint(file.path)}
            before = records.get(name, {}) if name in earlier else {}
            refuse_another_slide(out, name, before, record)
            same = records.get(name, {}).get("file") == record["file"]
            slide = (file := file.as_before(records[name] if same else {})).open()
            if same and before.get("mpp", slide.mpp) != slide.mpp:
                raise Refusal(
                    f"{out} holds tiles of {name}, cut as {before['mpp']} µm/px. Remove them, or change --out."
                )
            # With none of a slide's tiles left, the user is starting again.
            cut = CutRecord(out, name, earlier.get(name, {}), fresh=not (same and before))
            if not (planned := cutter.wanted(slide, outlines.get(name), cut)):
                continue
            grid, wanted = planned
            how = [cutter.stride, cutter.most, fingerprint(outlines[name]) if outlines else None]
            if same and before.get("how", [])[-3:] == how:  # up to 0.4.0, this was all that was recorded
                cut.assume({(box.x, box.y): claims for box, claims in wanted.items()})
            written += cutter.cut(grid, name, wanted, cut, afresh=bool(before) and not same)
            records[name] = record | {"mpp": slide.mpp, "given_mpp": file.mpp}
            write_json(out / _RECORDS, records)
        except Refusal as refusal:
            log.warning("%s: not cut. %s", name, refusal)
            problems.append(str(refusal))
    if problems:
        raise Unfinished(problems)
    return written


def _tiles_there(
    out: Path, size: int | None, mpp: float | None
) -> tuple[dict[str, dict[Place, Path]], int, float | None]:
    """The tiles that `out` has already, by slide, and the size and µm/px that new ones must share with them."""
    by_slide, last = dict[str, dict[Place, Path]](), None
    for path in out.rglob("[!.]*.png"):
        if origin := origin_of(from_disk(path.name)):
            by_slide.setdefault(to_disk(origin.group), {})[origin.place] = path
            last = path, origin.mpp
    if not last:
        return by_slide, size or USUAL_SIZE, mpp
    with Image.open(last[0]) as image:
        if image.width != (size or image.width) or abs((mpp or last[1]) / last[1] - 1) > 1e-3:
            raise Refusal(f"{out} holds tiles of {image.width} px at {last[1]} µm/px. Match them, or change --out.")
        return by_slide, image.width, last[1]
