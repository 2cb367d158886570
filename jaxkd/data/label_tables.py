"""A user's table of tiles or slides: which column is which, and what each row says."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jaxkd.data.classes import SIDE_NAMES
from jaxkd.data.tiles import Tile, without_suffix
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical
from jaxkd.support.tables import NoHeader, Rows, read_table

_PATH = r"((image|img|file|tile|patch|slide|wsi) ?)+(name|path|id)?|(full )?path|name"
_NOT_A_LABEL = r"(?!prob |predict|.*\b(date|time|by|score|confidence|count|notes?)\b)"
_LABEL = rf"{_NOT_A_LABEL}.*\b(labels?|class(es)?|classification|category|diagnosis|tissue( type)?|annotation)\b.*"
_SPLIT = r"(data ?)?(split|partition|set|subset)"
_ID = "( ?(id|name|no|number|code))"
_PATIENT, _SLIDE = f"patient{_ID}?|(case|subject){_ID}", f"(slide|wsi){_ID}?"
_MPP = r"mpp( (?!y).*)?|[uµμ]m (per )?(px|pixel)|microns per pixel|pixel (size|width)( [uµμ]m| microns)?"
MISSING = ("NA", "NaN", "nan", "n/a", "N/A", "#N/A", "?")  # as R, pandas and people write an empty cell
_LEFT_OUT = ("unused", "unlabelled", "exclude", "excluded", "ignore")  # the first two are a run's own split.csv's
_TRUE, _FALSE = {"true", "yes", "1"}, {"false", "no", "0", ""}


class Columns(NamedTuple):
    """The columns that the user chose. An empty one is found by its name or contents, and None is not wanted."""

    path: str = ""
    label: str | None = ""
    split: str | None = ""
    carried: bool = False  # the others are kept with each tile


def table_tiles(path: Path, chosen: Columns, find: Callable[[str], Tile]) -> list[Tile]:
    """`find` gives the tile that a cell names."""
    try:
        rows = read_table(path, lambda cell: _fits(cell, re.escape(_words(chosen.path)) or _PATH))
    except NoHeader as error:
        raise Refusal(f"{error} Call it path, or name it in {_key('path')}.") from None
    if not rows:
        raise Refusal(f"{path} has no rows below its header. Add one for each file.")
    table = _Table(path, rows)
    files = table.column("path", chosen.path, _PATH, lambda cells: _opens(find(next(filter(None, cells), "?"))))
    labels = "" if chosen.label is None else table.column("label", chosen.label, _LABEL)
    groups, patients, slides, across, down, scales, colours = (
        table.first(pattern, files) for pattern in ("group", _PATIENT, _SLIDE, "x", "y", _MPP, "colou?r")
    )
    others = [name for name in rows[0][1] if name not in ("", files, labels, patients, scales)]
    spellings: dict[str, str] = {}
    sides, tiles = table.sides(chosen.split, (labels, patients, slides)), []
    for (line, row), side in zip(rows, sides, strict=True):
        if not row[files]:
            raise Refusal(f"{path}, line {line}, has no path. Fill it in, or remove the row.")
        tile = find(row[files])
        label, group, patient, slide, x, y, mpp = (
            _cell(row, each) for each in (labels, groups, patients, slides, across, down, scales)
        )
        origin = group or patient or tile.group or without_suffix(slide)
        told = dataclasses.replace(
            tile,
            label=label,
            group=spellings.setdefault(origin.casefold(), origin),
            slide_names=(slide,) if slide else (),
            side=side,
            place=(int(x), int(y)) if x.isdecimal() and y.isdecimal() else tile.place,
            mpp=_scale(mpp, f"{path}, line {line},") if mpp else tile.mpp,
            colour=_cell(row, colours),
            patient=patient,
            carried=tuple((name, row[name]) for name in others) if chosen.carried else None,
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

    def sides(self, chosen: str | None, others: tuple[str, ...]) -> list[str]:
        """Each row's side of the split, or nothing if the table has none. The `others` have roles already."""
        told = {} if chosen is None else {name: self._as_sides(name) for name in self.rows[0][1]}
        found = {name: set(cells) & {*SIDE_NAMES.values()} for name, cells in told.items()}
        alike = [
            name
            for name, own in found.items()
            if len(own) > 1 or (own and _fits(name, _SPLIT)) or (own == {"test"} and set(told[name]) <= {"test", ""})
            if name not in others
        ]
        if not (name := self.column("split", chosen, "") if chosen else self._only("split", alike)):
            return [""] * len(self.rows)
        if odd := sorted(set(told[name]) - found[name] - {"", "unused"}):
            raise Refusal(f"{self.path}: the column {name} holds {some(odd)}. Make each cell train, val or test.")
        # Where only the held-out rows are marked, the rest train.
        return [side or ("unused" if "train" in found[name] else "train") for side in told[name]]

    def _as_sides(self, name: str) -> list[str]:
        """`Test set` is `test`, and so is `True` in a column like `is_test`. Any other cell stays as it is."""
        cells, own = [cell.lower() for cell in self.cells(name)], SIDE_NAMES.get(_words(name).removeprefix("is "))
        if own and set(cells) <= _TRUE | _FALSE:
            return [own if cell in _TRUE else "test" if own == "train" else "" for cell in cells]
        words = {cell: re.sub("[ _-]?(set|data)$", "", cell) for cell in set(cells)}
        return ["unused" if cell in _LEFT_OUT else SIDE_NAMES.get(words[cell], cell) for cell in cells]

    def _only(self, role: str, names: list[str]) -> str:
        if len(names) > 1:
            raise Refusal(
                f"{self.path}: the {role} could be in {some(map(repr, names), 20)}. Choose one with {_key(role)}."
            )
        return names[0] if names else ""


def _opens(tile: Tile) -> bool:
    with contextlib.suppress(OSError), tile.open():
        return True
    return False


def _key(role: str) -> str:
    return f"data.{role}_column" + f" (in predict and evaluate, --{role}-column)" * (role != "split")


def _words(name: str) -> str:
    """`ImageName`, `image_name` and `Image Name` are one."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _fits(name: str, pattern: str) -> bool:
    return bool(name and re.fullmatch(pattern, _words(name)))


def _cell(row: dict[str, str], name: str) -> str:
    return canonical(" ".join(row[name].split())) if name and row[name] not in MISSING else ""


def _scale(cell: str, place: str) -> float:
    """No µm/px is in the thousands, so a comma is a decimal one."""
    if not re.fullmatch(r"\d*[.,]?\d+([eE][-+]?\d+)?", cell) or not (mpp := float(cell.replace(",", "."))):
        raise Refusal(f"{place} has {cell!r} as its µm/px. Give a number such as 0.5, or leave it empty.")
    return mpp
