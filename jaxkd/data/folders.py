"""Tiles that are files in a folder, or members of a zip."""

import contextlib
import functools
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from jaxkd.data.tiles import Tile, folder_label, origin_of
from jaxkd.images.decode import SUFFIXES
from jaxkd.support.errors import Refusal
from jaxkd.support.files import canonical, to_disk


def _hidden(part: str) -> bool:
    return part.startswith(".") or part in ("__MACOSX", "@eaDir")


def is_image(name: str, suffixes: Collection[str] = SUFFIXES) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in suffixes and not any(map(_hidden, path.parts))


def walk(root: Path, suffixes: Collection[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, followlinks=True, onerror=refuse):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}  # a link to one of these is a loop
        folders[:] = [name for name in folders if not _hidden(name) and (here / name).resolve() not in above]
        prefix = here.relative_to(root)
        yield from ((prefix / name).as_posix() for name in files if is_image(name, suffixes))


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _tile(path: str, name: str, open: Callable[[], IO[bytes]]) -> Tile:
    return Tile(path, name, open, folder_label(to_disk(_top_folder(name))), *origin_of(name) or ())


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
    names = sorted(name for name in members if is_image(name) and re.search(keep, name))
    skip = 0
    while len(tops := {_top_folder(name[skip:]) for name in names} - {""}) == 1:
        if all(name[skip:].count("/") < 2 for name in names):
            break
        names = [name for name in names if "/" in name[skip:]]  # not a preview beside the wrapper
        skip += len(tops.pop()) + 1
    return [_tile(f"{path}/{name}", name[skip:], functools.partial(archive.open, members[name])) for name in names]
