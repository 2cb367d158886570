"""A tile: where an image is, and what is known of it."""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np

from jaxkd.data.decode import Unreadable, decode


@dataclasses.dataclass(frozen=True)
class Tile:
    path: str  # finds it again from anywhere; this is what output tables show
    name: str  # its path within its source, which lists and `data.group_by` are matched against
    open: Callable[[], IO[bytes]]
    label: str = ""
    group: str = ""
    mpp: float | None = None
    place: tuple[int, int] | None = None  # x and y on its slide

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
    return f"{slide}__x{x}_y{y}_mpp{mpp:.4g}.png"


def origin_of(name: str) -> Origin | None:
    found = re.search(r"([^/]+)__x(\d+)_y(\d+)_mpp(\d+(?:\.\d+)?)[^/]*$", canonical(name))
    return Origin(found[1], float(found[4]), (int(found[2]), int(found[3]))) if found else None


def slide_names(tile: Tile) -> set[str]:
    """Its group, and the slide in its file's name, which `data.group_by` may have overruled."""
    origin = origin_of(tile.path)
    return {tile.group, origin.group if origin else ""} - {""}


def group_digest(group: str) -> str:
    """What a model keeps of a slide's name, which may be a patient's number."""
    return hashlib.sha256(group.encode()).hexdigest()[:8]


def canonical(name: str) -> str:
    """One spelling for names from Windows (backslashes) and macOS (decomposed accents)."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")
