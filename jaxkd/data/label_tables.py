"""A user's table of tiles or slides: which column is which, and what each row says."""

import dataclasses
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from jaxkd.data.classes import SIDE_NAMES
from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical
from jaxkd.support.tables import NoHeader, Rows, read_table

_PATH = r"((image|img|file|tile|patch|slide|wsi) ?)+(name|path|id)?|(full )?path|name"
_LABEL = r"(?!prob |predict).*\b(labels?|class(es)?|classification|category|diagnosis|tissue type|annotation)\b.*"
_SPLIT = r"(data ?)?(split|partition|set|subset)"
_MPP = r"mpp( x)?|[uµμ]m (per )?(px|pixel)|microns per pixel"
_MISSING = ("NA", "NaN", "nan")  # as R and pandas write an empty cell
_NOT_A_SIDE = ("", "unused", "unlabelled")  # the last two are a run's own split.csv's


class Columns(NamedTuple):
    """The columns that the user chose. An empty one is found by its name or contents."""

    path: str = ""
    label: str = ""
    split: str = ""


def table_tiles(path: Path, chosen: Columns, find: Callable[[str], Tile], suffixes: Collection[str]) -> list[Tile]:
    """`find` gives the tile that a cell names."""
    try:
        rows = read_table(path, lambda cell: _fits(cell, re.escape(_words(chosen.path)) or _PATH))
    except NoHeader as error:
        raise Refusal(f"{error} Call it path, or name it in {_key('path')}.") from None
    if not rows:
        return []
    table = _Table(path, rows)
    files = table.column("path", chosen.path, _PATH, lambda cells: Path(cells[0]).suffix.lower() in suffixes)
    labels = table.column("label", chosen.label, _LABEL)
    groups, patients, slides, across, down, scales = (
        table.first(pattern, files) for pattern in ("group", "patient( ?id)?", "slide( ?id)?", "x", "y", _MPP)
    )
    sides, tiles = table.sides(chosen.split), []
    for (line, row), side in zip(rows, sides, strict=True):
        if not row[files]:
            raise Refusal(f"{path}, line {line}, has no path. Fill it in, or remove the row.")
        tile = find(row[files])
        label, group, patient, slide, x, y, mpp = (
            _cell(row, each) for each in (labels, groups, patients, slides, across, down, scales)
        )
        told = dataclasses.replace(
            tile,
            label=label,
            group=group or patient or tile.group or slide,
            slide=slide,
            side=side,
            place=(int(x), int(y)) if x.isdecimal() and y.isdecimal() else tile.place,
            mpp=_scale(mpp, f"{path}, line {line},") if mpp else tile.mpp,
        )
        tiles.append(told)
    return tiles


@dataclasses.dataclass(frozen=True)
class _Table:
    path: Path
    rows: Rows

    def named(self, pattern: str) -> list[str]:
        return [name for name in self.rows[0][1] if _fits(name, pattern)]

    def cells(self, name: str) -> list[str]:
        return [_cell(row, name) for _, row in self.rows]

    def first(self, pattern: str, other_than: str) -> str:
        return next((name for name in self.named(pattern) if name != other_than), "")

    def column(self, role: str, chosen: str, pattern: str, suits: Callable[[list[str]], bool] = any) -> str:
        """The one that was chosen, or is called by its role, or else the only one that it could be."""
        if exact := self.named(re.escape(_words(chosen or role))):
            return exact[0]
        if chosen:
            raise Refusal(
                f"{self.path} has no column {chosen!r}. Set {_key(role)} to one of {some(self.rows[0][1], 20)}."
            )
        named = self.named(pattern)
        return self._only(role, [name for name in named if suits(self.cells(name))] or named)

    def sides(self, chosen: str) -> list[str]:
        """Each row's side of the split, or nothing if the table has none."""
        words = {name: {cell.lower() for cell in self.cells(name)} - {*_NOT_A_SIDE} for name in self.rows[0][1]}
        alike = [
            name
            for name, own in words.items()
            if not own.isdisjoint(SIDE_NAMES) and (own <= SIDE_NAMES.keys() or _fits(name, _SPLIT))
        ]
        if not (name := self.column("split", chosen, "") if chosen else self._only("split", alike)):
            return [""] * len(self.rows)
        if odd := sorted(words[name] - SIDE_NAMES.keys()):
            raise Refusal(f"{self.path}: the column {name} holds {some(odd)}. Make each cell train, val or test.")
        # Where only the held-out rows are marked, the rest train.
        unmarked = "unused" if "train" in map(SIDE_NAMES.get, words[name]) else "train"
        return [SIDE_NAMES.get(cell.lower(), unmarked) for cell in self.cells(name)]

    def _only(self, role: str, names: list[str]) -> str:
        if len(names) > 1:
            raise Refusal(
                f"{self.path}: the {role} could be in {some(map(repr, names), 20)}. Choose one with {_key(role)}."
            )
        return names[0] if names else ""


def _key(role: str) -> str:
    return f"data.{role}_column" + f" (in predict and evaluate, --{role}-column)" * (role != "split")


def _words(name: str) -> str:
    """`ImageName`, `image_name` and `Image Name` are one."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _fits(name: str, pattern: str) -> bool:
    return bool(name and re.fullmatch(pattern, _words(name)))


def _cell(row: dict[str, str], name: str) -> str:
    return canonical(" ".join(row[name].split())) if name and row[name] not in _MISSING else ""


def _scale(cell: str, place: str) -> float:
    """No µm/px is in the thousands, so a comma is a decimal one."""
    if not re.fullmatch(r"\d*[.,]?\d+([eE]-?\d+)?", cell) or not (mpp := float(cell.replace(",", "."))):
        raise Refusal(f"{place} has {cell!r} as its µm/px. Give a number such as 0.5, or leave it empty.")
    return mpp
