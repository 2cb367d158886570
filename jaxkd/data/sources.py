"""Finds the tiles in a folder, a zip, a table, a list or a public data set."""

import contextlib
import dataclasses
import functools
import glob
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from jaxkd.data import catalogue, synthetic
from jaxkd.data.decode import SUFFIXES
from jaxkd.data.tables import read_lines, read_table
from jaxkd.data.tiles import Tile, canonical, origin_of
from jaxkd.errors import Refusal, some

MOST_TILES = 5_000_000


def find_tiles(source: str | Path, suffixes: Collection[str] = SUFFIXES) -> list[Tile]:
    """Every tile of `source`, with a label where it gives one. A file or folder comes before a public name."""
    path = Path(source).expanduser().absolute()
    named = str(source) in ("synthetic", *catalogue.PUBLIC) or str(source).startswith("tfds:")
    if (named and not path.exists()) or (path / "dataset_info.json").exists():
        tiles = public_tiles(str(source))
    elif not path.exists() and (matches := sorted(glob.glob(str(path)))):  # noqa: PTH207 (the pattern is absolute)
        tiles = [tile for match in matches for tile in find_tiles(match, suffixes)]
    elif not path.exists():
        raise Refusal(f"There is no file or folder {path}. Check the path.")
    elif path.is_dir():
        tiles = [file_tile(path / name, name) for name in sorted(_walk(path, suffixes))]
    elif path.suffix.lower() == ".zip":
        tiles = zip_tiles(path)
    elif path.suffix.lower() in (".csv", ".tsv"):
        tiles = _table_tiles(path)
    elif path.suffix.lower() == ".txt":
        tiles = _list_tiles(path)
    elif path.suffix.lower() in suffixes:
        tiles = [file_tile(path, path.name)]
    else:
        raise Refusal(f"{path} is of no kind that holds tiles. Give a folder, a .zip, a .csv table or a .txt list.")
    if not tiles:
        raise Refusal(f"{source} holds no images ({' '.join(sorted(suffixes))}). Check the path.")
    if garbled := [ascii(tile.path) for tile in tiles if re.search("[\udc80-\udcff]", tile.path)]:
        raise Refusal(f"The names of {some(garbled, 3)} are not UTF-8. Rename them.")
    if len(tiles) > MOST_TILES:
        raise Refusal(f"{source} holds more than the limit of {MOST_TILES:,} tiles. Use a part of it.")
    return tiles


def public_tiles(name: str) -> list[Tile]:
    if name == "synthetic":
        return synthetic.tiles()
    from jaxkd.data import public  # tensorflow-datasets is slow to import

    return public.tiles(name)


def groups_in(tiles: Sequence[Tile], pattern: str) -> list[str]:
    """What `pattern` finds in each tile's name, if anything: its brackets' contents, or the whole match."""
    found = (re.search(pattern, name) for name in _below_common_folder([tile.name for tile in tiles]))
    return [("-".join(filter(None, match.groups())) or match[0]) if match else "" for match in found]


def with_groups(tiles: list[Tile], pattern: str) -> list[Tile]:
    groups = groups_in(tiles, pattern)
    if missed := [tile.name for tile, group in zip(tiles, groups, strict=True) if not group]:
        raise Refusal(f"data.group_by={pattern!r} finds nothing in {some(missed, 3)}. Mend the pattern.")
    return [dataclasses.replace(tile, group=group) for tile, group in zip(tiles, groups, strict=True)]


def _below_common_folder(names: list[str]) -> list[str]:
    """A table may give absolute paths, and the folders that all of them share say nothing of any one tile."""
    if not all(Path(name).is_absolute() for name in names):
        return names
    shared = os.path.commonpath([Path(name).parent for name in names])
    return [Path(name).relative_to(shared).as_posix() for name in names]


def _hidden(part: str) -> bool:
    return part.startswith(".") or part in ("__MACOSX", "@eaDir")


def _is_image(name: str, suffixes: Collection[str] = SUFFIXES) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in suffixes and not any(map(_hidden, path.parts))


def _walk(root: Path, suffixes: Collection[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, followlinks=True, onerror=refuse):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}  # a link to one of these is a loop
        folders[:] = [name for name in folders if not _hidden(name) and (here / name).resolve() not in above]
        prefix = here.relative_to(root)
        yield from ((prefix / name).as_posix() for name in files if _is_image(name, suffixes))


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _tile(path: str, name: str, open: Callable[[], IO[bytes]]) -> Tile:
    return Tile(path, name, open, _top_folder(name), *origin_of(name) or ())


def file_tile(path: Path, name: str) -> Tile:
    return _tile(str(path), canonical(name), lambda: path.open("rb"))


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without marking them so, and zipfile then reads them as the format's cp437."""
    with contextlib.suppress(UnicodeError):
        return canonical(member.filename.encode("cp437").decode("utf-8"))
    return canonical(member.filename)


def zip_tiles(path: Path, keep: str = "") -> list[Tile]:
    """The images of a zip whose names match `keep`, read in place. Folders that wrap them all are skipped."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise Refusal(f"{path} cannot be read as a zip ({error}). Unpack it, and give the folder.") from None
    members = {_member_name(member): member for member in archive.infolist() if not member.is_dir()}
    names = sorted(name for name in members if _is_image(name) and re.search(keep, name))
    skip = 0
    while len(tops := {_top_folder(name[skip:]) for name in names} - {""}) == 1:
        if all(name[skip:].count("/") < 2 for name in names):
            break
        names = [name for name in names if "/" in name[skip:]]  # not a preview beside the wrapper
        skip += len(tops.pop()) + 1
    return [_tile(f"{path}/{name}", name[skip:], functools.partial(archive.open, members[name])) for name in names]


class _Resolver:
    """Finds what a table or list names: beside it, from the current folder, or inside a zip."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.archives: dict[Path, dict[str, Tile]] = {}

    def __call__(self, written: str) -> Tile:
        name = canonical(written)
        spellings = [Path(text).expanduser() for text in (written.replace("\\", "/"), name)]
        places = [folder / spelling for folder in (self.source.parent, Path.cwd()) for spelling in spellings]
        for place in places:
            if place.is_file():
                return file_tile(place, name)
            for archive in (parent for parent in place.parents if parent.suffix.lower() == ".zip"):
                if archive.is_file() and archive not in self.archives:
                    self.archives[archive] = {tile.path: tile for tile in zip_tiles(archive)}
                if member := self.archives.get(archive, {}).get(str(place)):
                    return member
        return file_tile(places[0], name)  # reading it will say that it is missing


def _table_tiles(path: Path) -> list[Tile]:
    resolve, tiles = _Resolver(path), []
    for line, row in read_table(path):
        if not row["path"]:
            raise Refusal(f"{path}, line {line}, has no path. Fill it in, or remove the row.")
        x, y, tile = row.get("x", ""), row.get("y", ""), resolve(row["path"])
        place = (int(x), int(y)) if x.isdecimal() and y.isdecimal() else tile.place
        group = _cell(row, "group", "patient(.?id)?") or tile.group or _cell(row, "slide(.?id)?")
        tiles.append(dataclasses.replace(tile, label=canonical(_cell(row, "label")), group=group, place=place))
    return tiles


def _cell(row: dict[str, str], *columns: str) -> str:
    """Of the first column whose name fits one of these patterns."""
    return next((" ".join(row[name].split()) for each in columns for name in row if re.fullmatch(each, name)), "")


def listed_names(path: Path) -> list[str]:
    """One tile a line. A number after the name, as the published lists have, is dropped."""
    lines = (re.sub(r"(\.[A-Za-z]\w+)[\s,;]+-?\d+$", r"\1", line.strip()).strip('"') for line in read_lines(path))
    return [line for line in lines if line and (not line.startswith("#") or _is_image(line))]


def _list_tiles(path: Path) -> list[Tile]:
    tiles = map(_Resolver(path), listed_names(path))
    return [dataclasses.replace(tile, label=canonical(Path(tile.path).parent.name)) for tile in tiles]
