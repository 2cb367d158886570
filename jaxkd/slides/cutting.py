"""From slides to tile files: all of their tissue, or what has been annotated."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from tqdm import tqdm

from jaxkd.data.store import ahead
from jaxkd.data.tiles import canonical, origin_of, tile_file_name
from jaxkd.errors import Refusal, Unfinished, some
from jaxkd.files import atomically, read_json, write_json
from jaxkd.slides.finding import fingerprint, named, refuse_another_slide, sort_inputs
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.qupath import read_annotations
from jaxkd.slides.reading import PLAUSIBLE_MPP, Box, Slide
from jaxkd.slides.tissue import find_tissue

log = logging.getLogger(__name__)
LEAST_INSIDE = 0.75  # of a tile's area, in its class's annotations
MOST_OF_OTHERS = 0.1
_RECORDS = ".slides.json"


@dataclasses.dataclass
class _Cutter:
    out: Path
    size: int
    stride: int | None
    most: int | None
    mpp: float | None  # of the tiles: the first slide sets it, unless it is given or `out` has tiles already

    def cut(self, slide: Slide, name: str, annotations: Path | None, earlier: Sequence[Path]) -> list[Path]:
        self.mpp = self.mpp or slide.mpp
        grid = Grid.over(slide, (self.size, self.size), self.mpp, self.stride)
        by_class = _annotated(grid, annotations) if annotations else {"": _tissue(grid)}
        wanted: dict[Path, Box] = {}
        for label, boxes in by_class.items():
            kept = np.sort(np.random.default_rng(0).permutation(len(boxes))[: self.most])
            folder = self.out / _folder_name(label)
            wanted |= {folder / tile_file_name(name, boxes[n].x, boxes[n].y, self.mpp): boxes[n] for n in kept}
            log.info("%s: %d tiles of %s.", name, len(kept), label or "tissue")
        if stale := sorted(set(earlier) - set(wanted)):
            raise Refusal(f"{self.out} holds other tiles of {name}, such as {stale[0]}. Remove them, or change --out.")

        def save(path: Path) -> bool:
            if (pixels := grid.tile(wanted[path])) is not None:
                with atomically(path) as draft:
                    Image.fromarray(pixels).save(draft, "png", compress_level=1)
            return pixels is not None

        saved = list(tqdm(ahead(save, wanted), name, len(wanted), leave=False, disable=None))
        if not all(saved):
            log.warning("%s: the file is damaged at %d tile(s), which are left out.", name, saved.count(False))
        return [path for path, whole in zip(wanted, saved, strict=True) if whole]


def tile(
    slides: str | Path | Sequence[str | Path],
    out: str | Path,
    size: int = 150,
    target_mpp: float | None = None,
    annotations: str | Path | None = None,
    mpp: float | None = None,
    stride: int | None = None,
    most: int | None = None,
) -> list[Path]:
    """Cuts tiles of tissue into `out`, or with QuPath `annotations` into a folder for each class. Gives their paths.

    `most` limits the tiles of each slide and class. `mpp` is the slides' own, where they do not say it.
    """
    out = Path(out).expanduser().absolute()
    if not 16 <= size <= 8192 or min(stride or 1, most or 1) < 1 or 0 in (stride, most):
        raise Refusal("--size must be from 16 to 8192, and --stride and --most above 0. Mend them.")
    if target_mpp is not None and not PLAUSIBLE_MPP[0] <= target_mpp <= PLAUSIBLE_MPP[1]:
        raise Refusal(f"--target-mpp is {target_mpp}. Set it from {PLAUSIBLE_MPP[0]} up to {PLAUSIBLE_MPP[1]}.")
    records = read_json(out / _RECORDS) if (out / _RECORDS).exists() else {}
    found = named(sort_inputs([slides] if isinstance(slides, str | Path) else slides, out, "slide", size)[0], records)
    outlines = _match(Path(annotations).expanduser(), found) if annotations else {}
    earlier, target_mpp = _tiles_there(out, size, target_mpp)
    cutter, written, problems = _Cutter(out, size, stride, most, target_mpp), [], []
    for name, path in found.items():
        if annotations and name not in outlines:
            log.warning("%s: there are no annotations of that name, so no tiles.", name)
            continue
        try:
            how = [mpp, stride, most, fingerprint(outlines[name]) if outlines else None]
            record, before = {"path": str(path), "file": fingerprint(path), "how": how}, records.get(name, {})
            refuse_another_slide(out, name, before if name in earlier else {}, record)
            if name in earlier and before | {"path": str(path)} == record:  # tiles moved or deleted since stay so
                log.info("%s: already cut.", name)
                written += earlier[name]
            else:
                written += cutter.cut(Slide(path, mpp), name, outlines.get(name), earlier.get(name, ()))
            records[name] = record
            write_json(out / _RECORDS, records)
        except Refusal as refusal:
            log.warning("%s: not cut. %s", name, refusal)
            problems.append(str(refusal))
    if problems:
        raise Unfinished(problems)
    return written


def _tiles_there(out: Path, size: int, mpp: float | None) -> tuple[dict[str, list[Path]], float | None]:
    """The tiles that `out` has already, by slide, and the µm/px that new ones must share with them."""
    by_slide, last = dict[str, list[Path]](), None
    for path in out.rglob("[!.]*.png"):
        if origin := origin_of(path.name):
            by_slide.setdefault(origin.group, []).append(path)
            last = path, origin.mpp
    if not last:
        return by_slide, mpp
    with Image.open(last[0]) as image:
        if image.width != size or abs((mpp or last[1]) / last[1] - 1) > 1e-3:
            raise Refusal(f"{out} holds tiles of {image.width} px at {last[1]} µm/px. Match them, or change --out.")
    return by_slide, last[1]


def _match(source: Path, slides: Mapping[str, Path]) -> dict[str, Path]:
    """Each slide's annotations. QuPath names a file after the slide, with its suffix or without."""
    if source.is_file() and len(slides) == 1:
        return dict.fromkeys(slides, source)
    if not source.exists():
        raise Refusal(f"There is no file or folder {source}. Check --annotations.")
    files = [source] if source.is_file() else sorted(source.rglob("[!.]*.*[jJ][sS][oO][nN]"))
    matched: dict[str, Path] = {}
    for name, path in slides.items():
        stems = {each.casefold() for each in (name, f"{name}{path.suffix}", name.removesuffix(".ome"))}
        found = [file for file in files if canonical(file.stem).casefold() in stems]
        if len(found) > 1:
            raise Refusal(f"{some(found)} could each be the annotations of {name}. Keep one.")
        if found:
            matched[name] = found[0]
    if not matched:
        raise Refusal(f"{source} has no annotations for {some(slides)}. Name each file SLIDE.geojson.")
    return matched


def _folder_name(label: str) -> str:
    """QuPath's classes, such as `Tumor: Positive`, may hold what a folder's name cannot."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', "_", label)


def _whole_tiles(grid: Grid) -> np.ndarray:
    """The cells that the edge does not cut short, whose tiles overlap no others."""
    whole = np.zeros(grid.shape, bool)
    whole[: grid.slide.bounds.height // grid.step[0], : grid.slide.bounds.width // grid.step[1]] = True
    return whole


def _tissue(grid: Grid) -> list[Box]:
    return [grid.tile_box(*place) for place in in_reading_order(find_tissue(grid)[0] & _whole_tiles(grid))]


def _annotated(grid: Grid, path: Path) -> dict[str, list[Box]]:
    """The tissue mask has no say here, so that glass can be a class."""
    areas, passed_over = read_annotations(path, grid.slide.bounds)
    if passed_over:
        log.warning("%s: %d object(s) are not classified areas, and are left out.", path, passed_over)
    if len({_folder_name(name).casefold() for name in areas}) < len(areas):
        raise Refusal(f"{path}: the classes {some(areas, 20)} would share a folder. Spell each class one way.")
    boxes = [grid.tile_box(*place) for place in in_reading_order(_whole_tiles(grid))]
    x, y, width, height = np.array(boxes).reshape(-1, 4).T
    squares, shares = shapely.box(x, y, x + width, y + height), np.zeros((len(areas), len(boxes)))
    for share, area in zip(shares, areas.values(), strict=True):
        shapely.prepare(area)
        share[:] = shapely.contains(area, squares)
        crossed = shapely.intersects(area, squares) & (share == 0)
        share[crossed] = shapely.area(shapely.intersection(area, squares[crossed])) / (width * height)[crossed]
    pure = (shares >= LEAST_INSIDE) & (shares.sum(0) - shares <= MOST_OF_OTHERS)
    if not pure.any():
        raise Refusal(
            f"{path} has no classified area that holds a tile of {grid.slide.path.name}. Give the annotations a "
            "class, draw them larger, or lower --size."
        )
    return {name: [boxes[n] for n in np.flatnonzero(row)] for name, row in zip(areas, pure, strict=True)}
