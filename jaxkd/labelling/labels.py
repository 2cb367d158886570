"""The labels and their classes. A change is on disk before anyone can see it, and can be undone."""

import collections
import dataclasses
import itertools
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jaxkd.data.classes import is_unlabelled
from jaxkd.data.colours import free_colour, is_colour
from jaxkd.data.label_tables import MISSING, Columns
from jaxkd.data.sources import find_tiles
from jaxkd.data.tiles import Tile, origin_of
from jaxkd.labelling.project import LABELS, Project, has_rows
from jaxkd.support.errors import Refusal
from jaxkd.support.files import canonical, from_disk, make_lasting
from jaxkd.support.tables import write_table

MOST_LABELS, MOST_CLASSES, _LONGEST_NAME, _MOST_UNDONE = 20_000, 100, 80, 200
_COLUMNS = ("path", "label", "slide", "patient", "x", "y", "mpp", "colour")


class Book(NamedTuple):
    """Never changed, only replaced, so any thread may read one."""

    tiles: Mapping[str, Tile]  # oldest first. One that was skipped has no label
    colours: Mapping[str, str]  # of every class, in the order of their keys

    @property
    def labels(self) -> dict[str, str]:
        return {key: tile.label for key, tile in self.tiles.items() if tile.label}

    @property
    def learnt_from(self) -> list[tuple[object, ...]]:
        """All that a head depends on. A skipped tile counts too, as an unlabelled one."""
        return [(key, tile.label, tile.origins, tile.mpp) for key, tile in self.tiles.items()]

    @property
    def counts(self) -> collections.Counter[str]:
        return collections.Counter(self.labels.values())


class _Change(NamedTuple):
    tiles: dict[str, tuple[Tile | None, Tile | None]]  # before and after
    colours: tuple[Mapping[str, str], Mapping[str, str]]


class Labels:
    """Each change gives a number, by which it can be undone."""

    def __init__(self, project: Project) -> None:
        self.project, self.table, self.lock = project, project.out / LABELS, threading.RLock()
        self.book, self.version = Book({}, project.memory.get("classes", {})), 0
        self.held = ""  # why nothing may change just now
        self._written: object = None
        self._changes, self._numbers = dict[int, _Change](), itertools.count(1)
        self.refresh()

    def key_of(self, tile: Tile) -> str:
        """On slides, a place has one label, whichever folder its file is in."""
        origin = origin_of(from_disk(tile.path)) if self.project.slides else None
        return f"{origin.group}/{origin.place}" if origin else str(Path(tile.path).resolve())

    def refresh(self) -> None:
        """Takes in what the user has changed in the table itself."""
        with self.lock:
            if not self.table.exists() or self._stamp() == self._written:
                return
            stamp, columns = self._stamp(), Columns(split=None, carried=True)
            tiles = find_tiles(self.table, columns=columns) if has_rows(self.table) else []
            self.book, self._written = self._with(tiles, Book({}, self.book.colours)), stamp
            self.version += 1

    def put(self, tiles: Iterable[Tile], label: str | None, erased: Iterable[str] = ()) -> int:
        """Erases those keys, and gives the tiles this label. An empty one skips those that have none."""
        with self.lock:
            self.refresh()
            if label and label not in self.book.colours:
                raise Refusal(f"There is no class {label} any more. Choose another.")
            new = {self.key_of(tile): dataclasses.replace(tile, label=label or "") for tile in tiles}
            new = new if label else {key: tile for key, tile in new.items() if key not in self.book.tiles}
            gone = {*erased, *new}
            kept = {key: tile for key, tile in self.book.tiles.items() if key not in gone}
            return self._commit(Book(kept | new, self.book.colours))

    def take_in(self, tiles: Iterable[Tile], colours: Mapping[str, str]) -> None:
        """Labels from elsewhere count once, so that one which is erased or changed here stays so."""
        with self.lock:
            self.refresh()
            taken = self.project.memory.get("taken_in", {})
            new = {
                key: dataclasses.replace(tile, carried=None, colour=colours.get(tile.label, ""))
                for tile in tiles
                if taken.get(key := self.key_of(tile)) != tile.label and (key in taken or key not in self.book.tiles)
            }
            if new:
                self._commit(self._with(new.values(), self.book))
                self.project.memory.keep(taken_in=taken | {key: tile.label for key, tile in new.items()})

    def set_class(self, old: str | None, name: str | None, colour: str | None = None, merge: bool = False) -> int:
        """Adds a class if there is no `old`, and removes it with its labels if there is no `name`."""
        with self.lock:
            self.refresh()
            tiles, colours = self.book
            if (old is not None and old not in colours) or (merge and name not in colours):
                raise Refusal("That class has been changed in another tab. Try again.")
            if name is None or merge:
                classes = {key: each for key, each in colours.items() if key != old or key == name}
            else:
                name = _checked(name, [each for each in colours if each != old])
                if not is_colour(colour := colour or colours.get(old or "") or free_colour(name, colours)):
                    raise Refusal("A colour is like #0072b2.")
                classes = {name if key == old else key: each for key, each in colours.items()} | {name: colour}
            renamed = {
                key: dataclasses.replace(tile, label=name or "") if old and tile.label == old else tile
                for key, tile in tiles.items()
                if name or tile.label != old
            }
            return self._commit(Book(renamed, classes))

    def undo(self, number: int) -> None:
        """As far as nothing later, such as another tab, has changed the same tiles."""
        with self.lock:
            self.refresh()
            if not (change := self._changes.get(number)):
                raise Refusal("That is too long ago to undo.")
            tiles, (before, after) = dict(self.book.tiles), change.colours
            for key, (old, new) in change.tiles.items():
                if getattr(tiles.get(key), "label", None) == getattr(new, "label", None):
                    tiles.pop(key) if old is None else tiles.update({key: old})
            colours = before if self.book.colours == after else self.book.colours
            self._commit(self._with(tiles.values(), Book({}, colours)))

    def _with(self, tiles: Iterable[Tile], book: Book) -> Book:
        """With any class that it lacks. One that it has keeps its spelling."""
        joined, colours = dict(book.tiles), dict(book.colours)
        spellings = {name.casefold(): name for name in colours}
        for tile in tiles:
            label = spellings.setdefault(tile.label.casefold(), tile.label)
            joined[self.key_of(tile)] = tile if label == tile.label else dataclasses.replace(tile, label=label)
            if label and label not in colours:
                colours[label] = tile.colour if is_colour(tile.colour) else free_colour(label, colours)
        return Book(joined, colours)

    def _commit(self, book: Book) -> int:
        if self.held:
            raise Refusal(self.held)
        if len(book.tiles) > MOST_LABELS or len(book.colours) > MOST_CLASSES:
            raise Refusal(f"That is past the page's limit of {MOST_LABELS:,} labels and {MOST_CLASSES} classes.")
        if book.tiles and not self.project.memory.get("labelled"):
            self.project.memory.keep(labelled=True)
        write_labels(self.table, book)
        make_lasting(self.table)
        before, self.book, self._written = self.book, book, self._stamp()
        self.version += 1
        if list(book.colours.items()) != list(self.project.memory.get("classes", {}).items()):
            self.project.memory.keep(classes=book.colours)
        pairs = {key: (before.tiles.get(key), book.tiles.get(key)) for key in {**before.tiles, **book.tiles}}
        changed = {key: pair for key, pair in pairs.items() if pair[0] is not pair[1]}
        self._changes[number := next(self._numbers)] = _Change(changed, (before.colours, book.colours))
        self._changes.pop(number - _MOST_UNDONE, None)
        return number

    def _stamp(self) -> object:
        return self.table.stat().st_mtime_ns, self.table.stat().st_size


def write_labels(table: Path, book: Book) -> None:
    """As `jaxkd train` reads it. Tiles in the table's own folder are named from there, so that it can move."""
    folder, grouped, rows = f"{table.parent}/", any(tile.group for tile in book.tiles.values()), []
    for tile in book.tiles.values():
        slide = "".join(tile.slide_names[:1]) or ("" if tile.has_tables_group else tile.group or "unknown" * grouped)
        known = (slide, tile.group * tile.has_tables_group, *(tile.place or ("", "")), tile.mpp or "")
        own = (from_disk(tile.path.removeprefix(folder)), tile.label, *known, book.colours.get(tile.label, ""))
        theirs = {name: cell for name, cell in tile.carried or () if name.lower() not in _COLUMNS}
        rows.append(dict(zip(_COLUMNS, own, strict=True)) | theirs)
    filled = (name for row in rows for name, cell in row.items() if cell != "" or name not in _COLUMNS)
    header = sorted(dict.fromkeys(("path", "label", *filled)), key=lambda name: (*_COLUMNS, name).index(name))
    write_table(table, header, ([row.get(name, "") for name in header] for row in rows))


def _checked(name: str, others: list[str]) -> str:
    """As the table will read it back."""
    name = canonical(" ".join(name.split()))
    if is_unlabelled(name) or name in MISSING:
        raise Refusal(f"{name or 'An empty name'} would be read as no label. Give the class another name.")
    if len(name) > _LONGEST_NAME or not name.isprintable():
        raise Refusal(f"A class's name has at most {_LONGEST_NAME} characters, all of them visible.")
    if name.casefold() in map(str.casefold, others):
        raise Refusal(f"There is a class called {name} already.")
    return name
