"""The map of the field in view. It is made a block at a time, nearest the view first, and follows each label."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxkd.classifier.embedding import embed
from jaxkd.classifier.familiarity import Known, NearestKnown
from jaxkd.classifier.model import Classifier
from jaxkd.fewshot.interim import Interim, Labels, Scored
from jaxkd.images.glass import NO_CLASS
from jaxkd.labelling.fields import Field

_BLOCK = 12  # cells across
_MOST_BYTES = 1e9  # of cells that follow each label. Those further from the view wait for the next solved head
_DOUBT_OF_UNFAMILIAR = 0.6  # the head can be sure of a tissue that it has never seen
NONE = 255  # as a cell's class


class Judge(NamedTuple):
    interim: Interim
    sharpness: float
    glass: int | None  # as a model has it
    known: Known | NearestKnown | None = None


class _Block(NamedTuple):
    cells: np.ndarray  # those that could be read
    blank: np.ndarray
    unfamiliar: np.ndarray
    judge: Judge
    scored: Scored


class LiveMap:
    def __init__(self, field: Field) -> None:
        self.field, self.count = field, len(cells := field.mapped())
        places = np.column_stack(np.divmod(cells, field.shape[1]))
        span = (_BLOCK**2, 1) if field.shape[1] == 1 else (_BLOCK, _BLOCK)
        corners, block_of = np.unique(places // span, axis=0, return_inverse=True)
        order = np.argsort(block_of.ravel(), kind="stable")
        self._cells = np.split(cells[order], np.cumsum(np.bincount(block_of.ravel()))[:-1])[: len(corners)]
        self._centres, self._sizes = (corners + 0.5) * span, np.array([len(each) for each in self._cells], int)
        self._blocks, self._painting = dict[int, _Block](), threading.Lock()
        self.version = 0

    @property
    def embedded(self) -> int:
        return int(self._sizes[list(self._blocks)].sum())

    def is_all_by(self, judge: Judge | None) -> bool:
        blocks = list(self._blocks.values())
        return len(blocks) == len(self._cells) and all(block.judge is judge for block in blocks)

    def advance(self, model: Classifier, judge: Judge, centre: Sequence[float]) -> bool:
        """Does the block that is most needed around this row and column. False if none is."""
        order = np.argsort(np.hypot(*(self._centres - centre).T), kind="stable")
        near = np.cumsum(self._sizes[order]) * judge.interim.head.centre.nbytes <= _MOST_BYTES
        wanted = []
        for number, follows in zip(order.tolist(), near, strict=True):
            block = self._blocks.get(number)
            if block and not follows:
                block.scored.points, block.scored.likeness = None, np.zeros((0, 0))
            if not block or block.judge is not judge or (follows and block.scored.points is None):
                wanted.append(number)
        if wanted:
            self._blocks[wanted[0]] = self._block(model, judge, self._cells[wanted[0]])
            self.version += 1
        return bool(wanted)

    def _block(self, model: Classifier, judge: Judge, cells: np.ndarray) -> _Block:
        source = self.field.source(model, cells)
        is_blank = None if source.place else lambda tile: model.is_blank(np, tile[None])[0]
        (found,) = embed(model.engine, source, is_blank=is_blank)
        features = found.features.reshape(-1, len(judge.interim.head.centre)).astype(np.float32, copy=False)
        strange = judge.known.is_strange(features) if judge.known else np.zeros(len(features), bool)
        scored = Scored.of(judge.interim, features)
        return _Block(cells[found.readable], found.blank.astype(bool), strange, judge, scored)

    def painted(self, labels: Labels, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """For every cell of the field: its place in `classes`, and its doubt from 0 to 255."""
        found, doubt = np.full(np.prod(self.field.shape), NONE, np.uint8), np.zeros(np.prod(self.field.shape), np.uint8)
        taught, shifts = sorted(set(labels.values())), {}
        places = np.array([classes.index(name) for name in taught])
        with self._painting:
            for cells, blank, unfamiliar, judge, scored in list(self._blocks.values()) if len(taught) > 1 else ():
                if judge.interim not in shifts:
                    shifts[judge.interim] = judge.interim.shift(labels, taught)
                scores = scored.scores(shifts[judge.interim], taught)
                second, best = np.sort(special.softmax(judge.sharpness * scores, 1), 1)[:, -2:].T
                found[cells] = places[scores.argmax(1)]
                doubt[cells] = 255 * np.maximum(1 - best + second, _DOUBT_OF_UNFAMILIAR * unfamiliar)
                if judge.glass is not None:  # a lone blank tile is not left to the head
                    glass = None if judge.glass == NO_CLASS else judge.interim.classes[judge.glass]
                    found[cells[blank]], doubt[cells[blank]] = classes.index(glass) if glass in taught else NONE, 0
        return found, doubt
