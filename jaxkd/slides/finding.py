"""Sorts a command's inputs into slides and tiles, and names the slides."""

import collections
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import openslide

from jaxkd.data.decode import SUFFIXES
from jaxkd.data.sources import find_tiles
from jaxkd.data.tiles import Tile, canonical
from jaxkd.errors import Refusal, some
from jaxkd.slides.reading import any_size

# MIRAX, DICOM and Hamamatsu's VMS are several files each. Of the last two, name one file.
SLIDE_SUFFIXES = {".bif", ".czi", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
_TIMES_A_TILE, _LEAST_SIDE = 4, 512
_TAKEN = ("areas", "predictions", "tiles")  # by other files of an output folder


def sort_inputs(
    inputs: Sequence[str | Path], out: Path, kind: str | None, tile_side: int
) -> tuple[list[Path], list[Tile]]:
    """Slides and tiles. `kind` is `slide`, `tile`, or None to tell by each file."""
    if kind not in (None, "slide", "tile"):
        raise Refusal(f"An input cannot be read as {kind!r}. Say tile or slide.")
    slides, tiles = dict[Path, Path](), []
    for source in inputs:
        given = Path(source).expanduser().absolute()
        suffixes = SUFFIXES | SLIDE_SUFFIXES | ({".dcm"} if given.is_file() else set())
        for tile in find_tiles(source, suffixes):
            path = Path(tile.path)
            if given.is_dir() and _is_output(path, given, out):
                continue
            if kind == "slide" or (not kind and _is_slide(path, tile_side)):
                slides.setdefault(path.resolve(), path)
            else:
                tiles.append(tile)
    return list(slides.values()), tiles


def _is_output(path: Path, folder: Path, out: Path) -> bool:
    """What an earlier run left, where `out` is in the folder that is read."""
    if path.suffix == ".png" and path.with_suffix(".map.json").exists():
        return True
    return out.resolve() != folder.resolve() and folder.resolve() in out.resolve().parents and out in path.parents


def _is_slide(path: Path, tile_side: int) -> bool:
    """A tiled or pyramidal file that is larger than a tile, or a plain one that is several times as large."""
    if path.suffix.lower() not in SUFFIXES:
        return True
    try:
        with any_size(path) as image:
            side, tiled = max(image.size), image.format == "TIFF" and 322 in image.tag_v2  # type: ignore[attr-defined]
    except Exception:  # image decoders raise many kinds, and reading it will name the cause
        return path.is_file() and bool(openslide.OpenSlide.detect_format(path))
    return side > (tile_side if tiled else max(_TIMES_A_TILE * tile_side, _LEAST_SIDE))


def fingerprint(path: Path) -> str:
    """Tells files apart without reading gigabytes, wherever they have been copied to."""
    try:
        size, hashed = path.stat().st_size, hashlib.sha256()
        with path.open("rb") as file:
            for part in range(17):
                file.seek(max(0, size - (1 << 16)) * part // 16)
                hashed.update(file.read(1 << 16))
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    return f"{size}-{hashed.hexdigest()[:32]}"


def named(slides: Sequence[Path], records: Mapping[str, Mapping[str, Any]]) -> dict[str, Path]:
    """A slide that an output folder has a record of keeps its name, whatever other slides come with it now."""
    earlier = {record["path"]: name for name, record in records.items()}
    names = {earlier.get(str(path), name): path for name, path in _by_stem(slides).items()}
    if len(names) < len(slides):
        raise Refusal(f"The slides {some(slides)} cannot be told from those in the output folder. Change --out.")
    return names


def refuse_another_slide(out: Path, name: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """A slide is the same if it has only moved, or only changed."""
    if before and before["file"] != now["file"] and before["path"] != now["path"]:
        raise Refusal(f"{out} holds another slide called {name}, {before['path']}. Give both at once, or change --out.")


def _by_stem(slides: Sequence[Path]) -> dict[str, Path]:
    """Slides that share a stem get their folders' names in front, or their suffixes behind."""
    spellings = [
        lambda path: path.stem,
        *(lambda path, n=n: "_".join([*path.parent.parts[1:][-n:], path.stem]) for n in (1, 2, 3)),
        lambda path: path.name.replace(".", "_"),
    ]
    by_stem = collections.defaultdict(list)
    for path in slides:
        by_stem[canonical(path.stem).casefold()].append(path)
    names: dict[str, Path] = {}
    for stem, paths in by_stem.items():
        tries = ([canonical(spell(path)) for path in paths] for spell in spellings[stem in _TAKEN :])
        distinct = next((each for each in tries if len({name.casefold() for name in each}) == len(paths)), None)
        if not distinct or any(name in names for name in distinct):
            raise Refusal(f"The slides {some(paths)} cannot be told apart by name. Rename them.")
        names |= dict(zip(distinct, paths, strict=True))
    return names
