"""All that goes on behind the page: one thread maps the field in view, and another learns from the labels."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxkd.data.colours import kept_colours
from jaxkd.data.sources import find_tiles
from jaxkd.labelling import pool
from jaxkd.labelling.fields import Field, Gallery, SlideField
from jaxkd.labelling.labels import Book, Labels
from jaxkd.labelling.project import UNLABELLED, Project
from jaxkd.slides.cutting import cut_slides
from jaxkd.support.errors import Refusal

if TYPE_CHECKING:  # these import JAX, which the first picture must not wait for
    from jaxkd.labelling.learner import Learner
    from jaxkd.labelling.live_map import Judge, LiveMap

log = logging.getLogger(__name__)
_REST, _PAUSE = 0.05, 1.5  # seconds: between looks for work, and without a new label before the head is solved
_OUTLINED = 1000  # tiles of each class, over all the slides


class Session:
    def __init__(self, project: Project) -> None:
        self.project, self.labels, self.pool = project, Labels(project), pool.Pool()
        self.labels.take_in(project.labelled, kept_colours(project.labelled))
        self.fields: list[Field] = [SlideField(project, name) for name in project.slides] or [Gallery(project)]
        self.view: dict[str, Any] = project.memory.get("view", {})
        self.current = next((field for field in self.fields if field.name == self.view.get("name")), self.fields[0])
        self.learner: Learner | None = None
        self.judge: Judge | None = None
        self.live: LiveMap | None = None
        self.accuracy: dict[str, Any] | None = None
        self.saving: dict[str, Any] = {}
        self.problem = ""
        self._tried: Book | None = None  # the labels that were last solved for
        self._solved: object = None  # what the head in use has learnt from
        self._solving, self._stopped = threading.Lock(), threading.Event()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        for work in (self._learn, self._map):
            self._start(work)
        try:
            yield
        finally:
            self._stopped.set()

    def look_at(self, field: Field, view: dict[str, Any]) -> None:
        self.current, self.view = field, view | {"name": field.name}
        self.project.memory.keep(view=self.view)

    def label(self, field: Field, cells: Sequence[int], label: str | None) -> int:
        """None erases, and an empty label skips."""
        tiles = field.tiles(cells, lasting=True) if label is not None else {}
        if label and not tiles:
            raise Refusal("The image is damaged there, so it cannot be labelled.")
        if field.problem:
            raise Refusal(field.problem)
        wanted = set(cells if label is None else tiles if label else ())
        there = [key for key, tile in self.labels.book.tiles.items() if field.cell_of(tile) in wanted]
        return self.labels.put(tiles.values(), label, there)

    def painted(self, field: Field, book: Book) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.learner and (live := self.live) and live.field is field):
            return None
        self.learner.know(book)
        try:
            return live.painted(book.labels, list(book.colours))
        except Refusal as refusal:  # such as a labelled file that has gone. Its label must still show, to be erased
            self.problem = str(refusal)
            return None

    def question(self) -> tuple[int, int] | None:
        return self.pool.question(self.labels.book, self.learner.worth_labelling) if self.learner else None

    @property
    def is_settled(self) -> bool:
        """Whether the map in view is that of the model which would be saved."""
        judge, live = self.judge, self.live
        solved = self._solved == self.labels.book.learnt_from
        return bool(solved and live and live.field is self.current and live.is_all_by(judge))

    def save(self) -> None:
        with self.labels.lock:
            if len(self.labels.book.counts) < 2:
                raise Refusal("A model needs labels of two classes or more.")
            if not self.saving.get("doing"):
                self.saving = {"doing": "Waiting for the features"}
                self._start(self._save)

    def _save(self) -> None:
        from jaxkd.labelling.saving import save_maps, save_model

        problems: list[str] = []
        try:
            while not self.pool.is_whole:
                if self.problem or self._stopped.wait(_REST):
                    raise Refusal(self.problem)
            self.saving = {"doing": "Training the model"}
            with self._solving:
                with self.labels.lock:
                    self.labels.held = "The model is being saved. Try again in a moment."
                self._solve(book := self.labels.book)
                save_model(self.project)
            self.labels.held = ""
            self.saving = {"doing": "Mapping every slide" if self.project.slides else "Predicting"}
            self.saving = {"written": save_maps(self.project, problems.append), "problems": problems, "book": book}
        except Exception as error:
            self.saving = {"problems": [_cause(error)]}
        finally:
            self.labels.held = ""

    def _learn(self) -> None:
        self._open_slides()
        if self.project.annotations:
            self._take_in_outlines()
        from jaxkd.labelling.learner import Learner

        self.learner = Learner(self.project)
        self._fill_pool(self.learner)
        seen, since = self.labels.book, 0.0
        while not self._stopped.wait(_REST):
            if (book := self.labels.book) is not seen:
                seen, since = book, time.monotonic()
            if book is not self._tried and time.monotonic() - since > _PAUSE:
                try:
                    with self._solving:
                        self._solve(self.labels.book)
                    self.problem = ""
                except Exception as error:
                    self.problem = _cause(error)

    def _open_slides(self) -> None:
        records = {}
        for field in self.fields:
            with _noting(field):
                if isinstance(field, SlideField) and field.shape:
                    records[field.key] = field.record
                    lost = (tile for tile in self.labels.book.tiles.values() if not Path(tile.path).exists())
                    field.tiles({cell for tile in lost if (cell := field.cell_of(tile)) is not None})  # cuts them again
        self.project.memory.keep(slides=self.project.memory.get("slides", {}) | records)

    def _take_in_outlines(self) -> None:
        project, folder = self.project, self.project.out / "outlined"
        files, most = list(project.slides.values()), max(20, _OUTLINED // len(self.fields))
        try:
            cut_slides(files, folder, project.tile_size[0], project.mpp, project.annotations, most=most)
        except Refusal as refusal:
            project.notices.append(str(refusal))
        if any(folder.glob("*/*.png")):
            tiles = find_tiles(folder)
            self.labels.take_in(tiles, kept_colours(tiles))

    def _fill_pool(self, learner: "Learner") -> None:
        """The field in view comes first."""
        readable = [field for field in self.fields if not field.problem]
        for field in sorted(readable, key=lambda field: field is not self.current):
            with _noting(field):
                for found in pool.sampled(field, -(-pool.SIZE // len(readable))):
                    keys = {self.labels.key_of(tile): cell for cell, tile in found.items()}
                    learner.embed(tiles := {key: found[cell] for key, cell in keys.items()})
                    self.pool.tiles |= tiles
                    self.pool.places |= {key: (self.fields.index(field), cell) for key, cell in keys.items()}
                    self.judge = self.judge or (learner.unsolved(list(keys)) if keys else None)
                    if self._stopped.is_set():
                        return
        self.pool.finish(self.project.out / UNLABELLED)

    def _solve(self, book: Book) -> None:
        assert self.learner and self.judge
        self._tried = book
        if len(book.counts) < 2:
            self.accuracy = self._solved = None
        elif book.learnt_from != self._solved:
            self.judge, self.accuracy = self.learner.solved(book)
            self._solved = book.learnt_from
            count, memory = self.accuracy["labels"], self.project.memory
            earlier = [each for each in memory.get("history", []) if each[0] < count]
            memory.keep(history=[*earlier, [count, self.accuracy["accuracy"]]])

    def _map(self) -> None:
        while not self._stopped.is_set():
            field, busy = self.current, False
            with _noting(field):
                field.mapped()  # the survey needs no network, so it is done while that loads
                if self.learner and self.judge:
                    from jaxkd.labelling.live_map import LiveMap

                    if not self.live or self.live.field is not field:
                        self.live = LiveMap(field)
                    centre = self.view.get("cell") or [side / 2 for side in field.shape]
                    busy = self.live.advance(self.learner.model, self.judge, centre)
                field.problem = ""  # if it has come back, as a network's disk may
            self._stopped.wait(0 if busy else 1 if field.problem else _REST)

    def _start(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                self.problem = "" if self._stopped.is_set() else _cause(error)

        threading.Thread(target=run, daemon=True).start()


@contextlib.contextmanager
def _noting(field: Field) -> Iterator[None]:
    """A field that cannot be read is named in the page, and the rest go on."""
    try:
        yield
    except Exception as error:
        field.problem = field.problem or _cause(error)


def _cause(error: Exception) -> str:
    if not isinstance(error, Refusal | OSError):
        log.error("This is a fault in jaxkd.", exc_info=error)
    return str(error) or repr(error)
