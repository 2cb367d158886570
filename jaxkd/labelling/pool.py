"""An even sample of the inputs, which the questions are chosen from and the head also learns from."""

import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxkd.data.tiles import Tile
from jaxkd.labelling.fields import Field
from jaxkd.labelling.labels import Book, write_labels
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.threads import in_batches

SIZE = 3000
_ENOUGH_TO_ASK = 1000
_AT_A_TIME = 128


def sampled(field: Field, count: int) -> Iterator[dict[int, Tile]]:
    """The same tiles at every start, some at a time."""
    drawn = np.random.default_rng(0).permutation(field.worth_asking())[:count]
    return (field.tiles(cells.tolist()) for cells in in_batches(drawn, _AT_A_TIME))


class Pool:
    def __init__(self) -> None:
        self.places: dict[str, tuple[int, int]] = {}  # of each tile that has features: its field and its cell
        self.tiles: dict[str, Tile] = {}
        self.is_whole = False
        self._round: list[str] = []
        self._stale_at, self._lock = 0, threading.Lock()

    @property
    def can_ask(self) -> bool:
        return self.is_whole or len(self.places) >= _ENOUGH_TO_ASK

    def finish(self, table: Path) -> None:
        """The table is in the inputs' order, whichever was sampled first."""
        if not self.tiles:
            raise Refusal("No tissue was found in these inputs, so there is nothing to map.")
        order = sorted(self.places, key=self.places.__getitem__)
        with guard.output(table) as draft:
            write_labels(draft, Book({key: self.tiles[key] for key in order}, {}))
        self.is_whole = True

    def question(self, book: Book, choose: Callable[[Book, Sequence[str]], list[str]]) -> tuple[int, int] | None:
        """A round lasts until it is answered, or as many labels have been given some other way."""
        with self._lock:
            if len(book.tiles) >= self._stale_at or all(key in book.tiles for key in self._round):
                self._round = choose(book, list(self.places))
                self._stale_at = len(book.tiles) + len(self._round)
            return next((self.places[key] for key in self._round if key not in book.tiles), None)
