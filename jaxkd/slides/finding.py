"""Sorts a command's inputs into slides and tiles, and names the slides."""

import collections
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_tiles
from jaxkd.data.tiles import Tile
from jaxkd.images.decode import SLIDE_SUFFIXES, SUFFIXES, kind_of
from jaxkd.images.scale import check_mpp
from jaxkd.slides.reading import Slide
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical
from jaxkd.support.tables import SUFFIXES as TABLE_SUFFIXES

THUMBNAILS = "thumbnails"
_TAKEN = ("areas", "patients", "predictions", "tiles")  # by other files of an output folder
Inputs = str | Path | Sequence[str | Path]


class SlideFile(NamedTuple):
    path: Path
    mpp: float | None  # in place of its own: from a table, or `--mpp` for a slide that was named alone
    mpp_if_missing: float | None
    alone: bool
    patient: str = ""
    carried: tuple[tuple[str, str], ...] | None = None  # the other columns of its table, if it came from one

    def as_before(self, record: Mapping[str, Any]) -> "SlideFile":
        """A scale that the user once gave for this slide holds when it comes again among others."""
        earlier = None if self.alone else record.get("given_mpp")
        return self._replace(mpp=self.mpp or earlier, mpp_if_missing=self.mpp_if_missing or record.get("mpp"))

    def open(self) -> Slide:
        return Slide(self.path, self.mpp, self.mpp_if_missing)


def sort_inputs(
    inputs: Inputs,
    out: Path,
    kind: str | None,
    tile_side: int,
    mpp: float | None,
    columns: Columns,
    photos_are_tiles: bool = False,
) -> tuple[list[SlideFile], list[Tile]]:
    """Slides and tiles. `kind` is `slide`, `tile`, or None to tell by each file.

    Where no model says how large a tile is, `photos_are_tiles`: only a tiled file is taken for a slide.

    `mpp` overrides the scale of one file that is named alone. Of several, it is for those that state none.
    """
    check_mpp("--mpp", mpp)
    if kind not in (None, "slide", "tile"):
        raise Refusal(f"An input cannot be read as {kind!r}. Say tile or slide.")
    slides, tiles, sources = dict[Path, SlideFile](), [], [inputs] if isinstance(inputs, str | Path) else inputs
    for source in sources:
        given = Path(source).expanduser().absolute()
        suffixes = SUFFIXES | SLIDE_SUFFIXES | ({".dcm"} if given.is_file() else set())
        # A table of slides has no labels, and may have several columns that look like them.
        found = find_tiles(source, suffixes, columns._replace(label=None, carried=True))
        found = [tile for tile in found if not (given.is_dir() and _is_output(Path(tile.path), given, out))]
        kinds = [kind or kind_of(Path(tile.path), tile_side, photos_are_tiles) for tile in found]
        if "slide" in kinds and "tile" not in kinds:  # what cannot be opened is of a kind with the rest
            kinds = ["slide"] * len(found)
        elif columns.label is not None and given.suffix.lower() in TABLE_SUFFIXES:
            found = find_tiles(source, suffixes, columns)
        for tile, own in zip(found, kinds, strict=True):
            path = Path(tile.path)
            alone = len(sources) == 1 and path == given
            stated = (alone and mpp) or tile.mpp
            if own != "slide":
                tiles.append(dataclasses.replace(tile, mpp=stated or mpp))
                continue
            file = SlideFile(path, stated, mpp, alone, tile.patient, tile.carried)
            if (first := slides.setdefault(path.resolve(), file)).carried is None:
                slides[path.resolve()] = first if file.carried is None else file
            elif file.carried is not None and first[1:] != file[1:]:
                raise Refusal(f"{source} lists {path.name} twice, with rows that differ. Keep one row for each slide.")
    return list(slides.values()), tiles


def _is_output(path: Path, folder: Path, out: Path) -> bool:
    """What an earlier run left, where `out` is in the folder that is read."""
    if path.suffix == ".png" and path.with_suffix(".map.json").exists():
        return True
    if path.parent.name == THUMBNAILS and (path.parents[1] / f"{path.stem}.map.json").exists():
        return True
    return out.resolve() != folder.resolve() and folder.resolve() in out.resolve().parents and out in path.parents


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


def named(files: Sequence[SlideFile], records: Mapping[str, Mapping[str, Any]]) -> dict[str, SlideFile]:
    """A slide that an output folder has a record of keeps its name, whatever other slides come with it now."""
    earlier = {record["path"]: name for name, record in records.items()}
    slides = {each.path: each for each in files}
    names = {earlier.get(str(path), name): slides[path] for name, path in _by_stem(list(slides)).items()}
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
