"""Fonts for users' text in any script: two that are always installed, and then the system's."""

import functools
import importlib.util
import itertools
from collections.abc import Iterator
from pathlib import Path

from PIL import ImageFont


def runs(text: str, size: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """`text` in pieces, each with a font that has its letters."""
    return [("".join(letters), _font(file, size)) for file, letters in itertools.groupby(text, _file_for)]


def families_for(text: str) -> list[str]:
    """The same fonts, for matplotlib."""
    from matplotlib import font_manager

    files = dict.fromkeys(map(_file_for, f"a{text}"))
    for file in files:
        font_manager.fontManager.addfont(file)
    return [font_manager.FontProperties(fname=file).get_name() for file in files]


@functools.cache
def _file_for(letter: str) -> Path:
    return next((file for file in _files() if letter.isascii() or _has(file, letter)), next(_files()))


def _files() -> Iterator[Path]:
    yield _inside("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf")
    yield _inside("noto_cjk_sans_otc", "NotoSansCJK-Regular.ttc")
    from matplotlib import font_manager  # slow to import

    yield from (Path(each.fname) for each in font_manager.fontManager.ttflist if "Last Resort" not in each.name)


def _inside(package: str, name: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent / name


def _has(file: Path, letter: str) -> bool:
    """A font draws every letter that it lacks alike."""
    try:
        drawn, missing = (bytes(_font(file, 16).getmask(each)) for each in (letter, "\U0010ffff"))
    except OSError:  # a bitmap font has only its own sizes
        return False
    return drawn != missing


@functools.cache
def _font(file: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
