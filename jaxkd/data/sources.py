"""Finds the tiles in a folder, a zip, a table, a list or a public data set."""

import collections
import dataclasses
import functools
import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from jaxkd.data import catalogue, synthetic
from jaxkd.data.classes import is_unlabelled
from jaxkd.data.folders import file_tile, is_image, walk, zip_tiles
from jaxkd.data.label_tables import Columns, table_tiles
from jaxkd.data.tiles import Tile, folder_label
from jaxkd.images.decode import SUFFIXES
from jaxkd.support import tables
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical, from_disk, to_disk

MOST_TILES = 5_000_000
_NEARBY_DEPTH = 4
_FOUND = Columns()


def find_sources(sources: str, columns: Columns) -> list[list[Tile]]:
    """The tiles of each line of `sources`, and of each match of a pattern.

    A tile that two of them give is taken once: from one that knows its side or group, or else from the first.
    """
    named = (each for line in filter(None, sources.split("\n")) for each in _matches(line))
    found, best = (
        [find_tiles(source, columns=columns) for source in named],
        dict[tuple[str, str], tuple[bool, bool, int]](),
    )
    for number, tiles in enumerate(found):
        for tile in tiles:
            rank = (not tile.side, not tile.has_tables_group, number)
            best[tile.path, tile.label] = min(rank, best.get((tile.path, tile.label), rank))
    return [[tile for tile in tiles if best[tile.path, tile.label][2] == number] for number, tiles in enumerate(found)]


def _matches(source: str | Path) -> Sequence[str | Path]:
    path = Path(source).expanduser().absolute()
    return (not path.exists() and sorted(glob.glob(str(path)))) or [source]  # noqa: PTH207 (the pattern is absolute)


def find_tiles(source: str | Path, suffixes: Collection[str] = SUFFIXES, columns: Columns = _FOUND) -> list[Tile]:
    """Every tile of `source`, with a label where it gives one. A file or folder comes before a public name."""
    path = Path(source).expanduser().absolute()
    named = str(source) in ("synthetic", *catalogue.PUBLIC) or str(source).startswith("tfds:")
    if (named and not path.exists()) or (path / "dataset_info.json").exists():
        tiles = public_tiles(str(source))
    elif (matches := _matches(source)) != [source]:
        tiles = [tile for match in matches for tile in find_tiles(match, suffixes, columns)]
    elif not path.exists():
        raise Refusal(f"There is no file or folder {path}. Check the path.")
    elif path.is_dir():
        tiles = [file_tile(path / name, from_disk(name)) for name in sorted(walk(path, suffixes))]
    elif path.suffix.lower() == ".zip":
        tiles = zip_tiles(path)
    elif path.suffix.lower() in tables.SUFFIXES:
        tiles = table_tiles(path, columns, _Resolver(path, suffixes))
    elif path.suffix.lower() == ".txt":
        listed = map(_Resolver(path, suffixes), listed_names(path))
        tiles = [dataclasses.replace(tile, label=folder_label(Path(tile.path).parent.name)) for tile in listed]
    elif path.suffix.lower() in suffixes:
        tiles = [file_tile(path, from_disk(path.name))]
    else:
        raise Refusal(f"{path} is of no kind that holds tiles. Give a folder, a .zip, a table or a .txt list.")
    if not tiles:
        raise Refusal(f"{source} holds no images ({' '.join(sorted(suffixes))}). Check the path.")
    if garbled := [ascii(tile.path) for tile in tiles if re.search("[\udc80-\udcff]", tile.name)]:
        raise Refusal(f"The names of {some(garbled, 3)} are not UTF-8. Rename them.")
    if len(tiles) > MOST_TILES:
        raise Refusal(f"{source} holds more than the limit of {MOST_TILES:,} tiles. Use a part of it.")
    return [dataclasses.replace(tile, label="") if tile.label and is_unlabelled(tile.label) else tile for tile in tiles]


def public_tiles(name: str) -> list[Tile]:
    if name == "synthetic":
        return synthetic.tiles()
    from jaxkd.data import public  # tensorflow-datasets is slow to import

    return public.tiles(name)


class _Resolver:
    """Finds what a table or list names: beside it, from the current folder, in a zip, or in a folder beside it."""

    def __init__(self, source: Path, suffixes: Collection[str]) -> None:
        self.source, self.suffixes = source, suffixes
        self.archives: dict[Path, dict[str, Tile]] = {}

    def __call__(self, written: str) -> Tile:
        name = canonical(written)
        spellings = [Path(to_disk(text)).expanduser() for text in (written.replace("\\", "/"), name)]
        places = [folder / spelling for folder in (self.source.parent, Path.cwd()) for spelling in spellings]
        for place in places:
            if place.is_file():
                return file_tile(place, name)
            for archive in (parent for parent in place.parents if parent.suffix.lower() == ".zip"):
                if archive.is_file() and archive not in self.archives:
                    self.archives[archive] = {tile.path: tile for tile in zip_tiles(archive)}
                if member := self.archives.get(archive, {}).get(str(place)):
                    return member
        if len(near := self._nearby.get(name, [])) > 1:
            raise Refusal(f"{self.source}: {name} could be {some(near)}. Add its folder.")
        return file_tile(near[0] if near else places[0], name)  # reading it will say if it is missing

    @functools.cached_property
    def _nearby(self) -> dict[str, list[Path]]:
        """The images a few folders down, by each end of their paths, with and without the suffix."""
        found, root = collections.defaultdict(list), self.source.parent
        for path in (path for depth in range(_NEARBY_DEPTH) for path in root.glob("[!.]*/" * depth + "*.*")):
            name = canonical(from_disk(path.relative_to(root).as_posix()))
            for start in range(name.count("/") + 1) if is_image(name, self.suffixes) else ():
                end = name.split("/", start)[-1]
                for spelling in (end, end.rpartition(".")[0]):
                    found[spelling].append(path)
        return found


def listed_names(path: Path) -> list[str]:
    """One tile a line. A number after the name, as the published lists have, is dropped."""
    lines = (
        re.sub(r"(\.[A-Za-z]\w+)[\s,;]+-?\d+$", r"\1", line.strip()).strip('"') for line in tables.read_lines(path)
    )
    return [line for line in lines if line and (not line.startswith("#") or is_image(line))]
