"""Each class's colour: the user's own, from a table or the class's folder, or else one from its name."""

import colorsys
import itertools
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxkd.data.tiles import Tile, folder_label
from jaxkd.support.files import read_text, write_text

Colour = tuple[int, ...]
_FILE = ".colour"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
_USUAL = {
    "complex": "e69f00",
    "tumou?r|tum$|carcinoma|cancer|invasive": "d55e00",
    "stroma|str$|dermis$": "009e73",
    "lymph|lym$|immune": "0072b2",
    "fat|adi": "f0e442",
    "mucosa|norm|epi": "cc79a7",
    "debris|deb$|necro": "5b3a9b",
    "muscle|mus$": "8c510a",
    "muc": "56b4e9",
    "glass|empty|back|blank|ignore": "999999",
}
_IN_TURN = ("0072b2", "e69f00", "009e73", "f0e442", "56b4e9", "d55e00", "cc79a7", "5b3a9b", "8c510a", "999999")
_LIKE_EOSIN = "#cc79a7"  # and so hard to see over a slide in colour
_LEAST_APART = 60  # in RGB levels


def parse(text: str) -> Colour:
    return tuple(bytes.fromhex(text.removeprefix("#")))


def spell(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def keep_colour(folder: Path, colour: Colour) -> None:
    write_text(folder / _FILE, spell(colour))


def kept_colours(tiles: Sequence[Tile]) -> dict[str, str]:
    files = {Path(tile.path).with_name(_FILE): tile.label for tile in tiles if Path(tile.path).parent.name}
    # Only of a folder that is the class's own, and not of one from which a table has relabelled a tile.
    texts = {label: read_text(file).strip() for file, label in files.items() if _is_own(file, label)}
    texts |= {tile.label: tile.colour for tile in tiles if is_colour(tile.colour)}
    return {label: text for label, text in texts.items() if is_colour(text)}


def is_colour(text: str) -> bool:
    return bool(re.fullmatch("#[0-9a-fA-F]{6}", text))


def _is_own(file: Path, label: str) -> bool:
    return folder_label(file.parent.name) == label and file.is_file()


def palette(classes: Sequence[str], chosen: Mapping[str, str]) -> list[Colour]:
    """A colour follows from the name alone, so it stays when classes are added, unless it is too like another's."""
    colours = {name: parse(chosen[name]) for name in classes if name in chosen}
    for name in sorted(set(classes) - set(colours), key=lambda name: (not _usual(name), len(name), name)):
        options = [*_usual(name), *(_drawn(name, turn) for turn in range(30))]
        apart = [min((math.dist(each, other) for other in colours.values()), default=math.inf) for each in options]
        fitting = itertools.compress(options, (each >= _LEAST_APART for each in apart))
        colours[name] = next(fitting, options[apart.index(max(apart))])
    return [colours[name] for name in classes]


def free_colour(name: str, taken: Mapping[str, str]) -> str:
    """For a new class beside those that have colours: one that colour-blind readers can tell, while any is left."""
    usual = [each for each in map(spell, _usual(name)) if each != _LIKE_EOSIN]
    safe = [*usual, *(f"#{colour}" for colour in _IN_TURN)]
    return next((each for each in safe if each not in taken.values()), spell(palette([*taken, name], taken)[-1]))


def _usual(name: str) -> list[Colour]:
    return [parse(colour) for words, colour in _USUAL.items() if re.search(f"(^|[^a-z])({words})", name.lower())][:1]


def _drawn(name: str, turn: int) -> Colour:
    hue, saturation, value, _ = zlib.crc32(f"{turn}{name}".encode(errors="replace")).to_bytes(4)
    rgb = colorsys.hsv_to_rgb(hue / 256, 0.45 + saturation / 464, 0.5 + value / 510)
    return tuple(round(255 * each) for each in rgb)
