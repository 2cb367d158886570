"""Tables, read as spreadsheets save them and written so that spreadsheets show them as text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import atomically, read_text

SUFFIXES = (".csv", ".tsv", ".xlsx")
MOST_BYTES = 1 << 30
_TITLE_ROWS = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")

Rows = list[tuple[int, dict[str, str]]]  # each with its line number
_Cells = Iterator[tuple[int, list[str]]]


class NoHeader(Refusal):
    """No row is the header that was looked for."""


def as_text(cell: object) -> object:
    """A spreadsheet runs a cell such as =1+1, unless an apostrophe comes first."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomically(target) as draft, draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(map(as_text, row) for row in itertools.chain([header], rows))


def read_lines(path: Path) -> list[str]:
    _check_size(path)
    return io.StringIO(read_text(path)).readlines()


def read_table(path: Path, is_key: Callable[[str], object] = "path".__eq__) -> Rows:
    """Each row below the header, which is the widest of the first rows that have a cell that `is_key`."""
    try:
        readings = _sheets(path) if path.suffix.lower() == ".xlsx" else _by_each_delimiter(path)
        tops = [list(itertools.islice(reading, _TITLE_ROWS)) for reading in readings]
        widths = {
            (number, place): ("path" in map(str.lower, cells), max(column for column, cell in enumerate(cells) if cell))
            for number, top in enumerate(tops)
            for place, (_, cells) in enumerate(top)
            if any(map(is_key, cells))
        }
        if not widths:
            widest = max((cells for top in tops for _, cells in top[:3]), key=len, default=[])
            raise NoHeader(f"{path} begins with {some(widest, 8) or 'nothing'}, and has no column of file names.")
        if path.suffix.lower() == ".xlsx" and len({number for number, _ in widths}) > 1:
            raise Refusal(f"{path} has a table of files on more than one sheet. Keep one, or save each as a CSV.")
        number, place = max(widths, key=widths.__getitem__)
        return _below(path, tops[number][place][1], itertools.chain(tops[number][place + 1 :], readings[number]))
    except csv.Error as error:
        raise Refusal(f"{path} is not a readable CSV table ({error}). Save it again as CSV.") from None


def _below(path: Path, header: list[str], rows: _Cells) -> Rows:
    folded = [name.casefold() for name in header]
    if twice := [name for name in folded if name and folded.count(name) > 1]:
        raise Refusal(f"{path} has two columns called {twice[0]}. Rename or remove one.")
    table = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise Refusal(f"{path}, line {line}, has more cells than the header. Quote any that holds the separator.")
        if any(cells) and [cell.casefold() for cell in cells] != folded:
            table.append((line, dict(zip(header, cells + [""] * len(header), strict=False))))
    return table


def _check_size(path: Path) -> None:
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is past the limit of 1 GB for a table or list. Divide it.")


def _by_each_delimiter(path: Path) -> list[_Cells]:
    def reading(delimiter: str) -> _Cells:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return ((reader.line_num, [_from_text(cell) for cell in cells]) for cells in reader)

    lines = read_lines(path)
    return [reading(delimiter) for delimiter in ",;\t|"]


def _sheets(path: Path) -> list[_Cells]:
    import openpyxl  # slow to import

    def reading(rows: Iterable[Iterable[object]]) -> _Cells:
        for line, row in enumerate(rows, 1):
            yield line, [_from_text("" if cell is None else str(cell)) for cell in row]

    _check_size(path)
    try:
        if sum(member.file_size for member in zipfile.ZipFile(path).infolist()) > MOST_BYTES:
            raise Refusal(f"{path} unpacks past the limit of 1 GB for a table. Divide it.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise Refusal(f"{path} cannot be read as an Excel workbook ({error}). Save it again, or as CSV.") from None
    return [reading(sheet.iter_rows(values_only=True)) for sheet in book.worksheets if sheet.sheet_state == "visible"]
