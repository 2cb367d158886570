"""A tile: where an image is, and what is known of it."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np

from jaxkd.images.decode import SLIDE_SUFFIXES, SUFFIXES, Unreadable, decode
from jaxkd.support.files import canonical, from_disk, to_disk

_STAR = "\N{FULLWIDTH ASTERISK}"  # Windows allows no other


@dataclasses.dataclass(frozen=True)
class Tile:
    path: str  # finds it again from anywhere; this is what output tables show
    name: str  # its path within its source, which lists and `data.group_by` are matched against
    open: Callable[[], IO[bytes]]
    label: str = ""
    group: str = ""
    mpp: float | None = None
    place: tuple[int, int] | None = None  # x and y on its slide
    slide_names: tuple[str, ...] = ()  # as a table or `data.group_by` has its slide
    side: str = ""  # of the split, where a table gives it
    colour: str = ""  # of its class, where a table gives it
    patient: str = ""  # likewise
    carried: tuple[tuple[str, str], ...] | None = None  # its table's other columns, if they were asked for

    @functools.cached_property
    def slides(self) -> frozenset[str]:
        """Its slide's names: as it was given, with and without a file's suffix, and in its own file's name."""
        origin = origin_of(from_disk(self.path))
        return frozenset(
            {*self.slide_names, *map(without_suffix, self.slide_names), origin.group if origin else ""} - {""}
        )

    @property
    def has_tables_group(self) -> bool:
        """A group, such as a patient, that is not just its slide."""
        return bool(self.group) and self.group not in self.slides

    @property
    def origins(self) -> frozenset[str]:
        """Every name of where it comes from."""
        return self.slides | {self.group} - {""}

    def pixels(self) -> np.ndarray:
        try:
            with self.open() as file:
                if not file.read(1):
                    raise Unreadable("the file is empty")
                file.seek(0)
                return decode(file)
        except (Unreadable, MemoryError):
            raise
        except Exception as error:  # image decoders raise many kinds
            cause = getattr(error, "strerror", None) or "it is cut short, damaged or not an image"
            raise Unreadable(cause) from error


class Origin(NamedTuple):
    group: str
    mpp: float
    place: tuple[int, int]


def tile_file_name(slide: str, x: int, y: int, mpp: float) -> str:
    """The name holds the tile's origin, which so survives being moved between folders, zipped or listed."""
    return to_disk(f"{slide}__x{x}_y{y}_mpp{mpp:.4g}.png")


def origin_of(name: str) -> Origin | None:
    found = re.search(r"([^/]+)__x(\d+)_y(\d+)_mpp(\d+(?:\.\d+)?)[^/]*$", canonical(name))
    return Origin(found[1], float(found[4]), (int(found[2]), int(found[3]))) if found else None


def without_suffix(slide: str) -> str:
    stem, dot, suffix = slide.rpartition(".")
    return stem if f"{dot}{suffix.lower()}" in SLIDE_SUFFIXES | SUFFIXES else slide


def folder_name(label: str) -> str:
    """QuPath's classes, such as `Tumor: Positive`, may hold what a folder's name cannot. A closing star is kept."""
    stem, star = (label[:-1], _STAR if os.name == "nt" else "*") if label.endswith("*") else (label, "")
    return to_disk(re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', "_", stem) + star)


def folder_label(name: str) -> str:
    return canonical(from_disk(name)).replace(_STAR, "*")
