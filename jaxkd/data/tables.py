"""CSV tables, read as spreadsheets save them and written so that spreadsheets show them as text."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxkd.errors import Refusal
from jaxkd.files import atomically, read_text

MOST_BYTES = 1 << 30
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def as_text(cell: object) -> object:
    """A spreadsheet runs a cell such as =1+1, unless an apostrophe comes first."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomically(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(as_text, row) for row in itertools.chain([header], rows))


def read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is past the limit of 1 GB for a table or list. Divide it.")
    return io.StringIO(read_text(path)).readlines()


def read_table(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line number. The header is the first row with a `path` cell."""
    lines = read_lines(path)
    try:
        start, delimiter, header = _find_header(path, lines)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        rows = [(start + 1 + reader.line_num, [_from_text(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise Refusal(f"{path} is not a readable CSV table ({error}). Save it again as CSV.") from None
    table = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise Refusal(f"{path}, line {line}, has more cells than the header. Quote any that holds {delimiter!r}.")
        if any(cells) and [cell.lower() for cell in cells] != header:
            table.append((line, dict(zip(header, cells + [""] * len(header), strict=False))))
    return table


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().lower() for cell in cells]
            if "path" in header:
                if twice := [name for name in ("path", "label", "group") if header.count(name) > 1]:
                    raise Refusal(f"{path} has two columns called {twice[0]}. Remove one.")
                return start, delimiter, header
    raise Refusal(f"{path} has no column called path. Begin it with the header path,label or path,label,group.")
