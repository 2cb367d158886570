"""The features that a head is solved from, and which of them each fold may use."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.data.leaks import akin
from jaxkd.fewshot.backbones import block_widths
from jaxkd.fewshot.head import Head, slide_effects, solve
from jaxkd.fewshot.settings import TextureSettings
from jaxkd.images import restaining
from jaxkd.support.threads import progress

log = logging.getLogger(__name__)
_MOST_TILES_WITH_COPIES, _WITH_A_POOL = 500, 150  # past these, copies add nothing, or crowd out unlabelled tiles
_MOST_PROBES = 256
_MOST_WHITENED = 150  # labels. Past this it adds nothing


class Invariance(NamedTuple):
    """What a head gives up so as to hold on another lab's scans."""

    strength: float  # with which the directions that restaining moves are played down
    drops_first_stage: bool  # whose features are mostly of colour and grain


class Fold(NamedTuple):
    held: np.ndarray  # rows of labelled tiles
    usable: np.ndarray  # a bool for every row


@dataclasses.dataclass(frozen=True)
class Examples:
    """The rows of `features` are the labelled tiles, then their copies, then unlabelled tiles."""

    settings: TextureSettings
    dataset: Dataset
    features: np.ndarray
    widths: list[list[int]]
    tiles: np.ndarray  # each row's tile in the store
    probes: np.ndarray  # the rows of the labelled tiles that were also altered
    restained: np.ndarray  # (2, probes, width)
    defocused: np.ndarray  # (probes, width)

    @classmethod
    def embedded(cls, settings: TextureSettings, model: Classifier, dataset: Dataset) -> "Examples":
        store, rows = dataset.store, dataset.rows("train")
        most = _WITH_A_POOL if dataset.counts["unlabelled"] else _MOST_TILES_WITH_COPIES
        copies = settings.copies if len(rows) <= most else 0
        room = max(0, settings.landmarks - (1 + copies) * len(rows))
        pool, probes = (
            np.random.default_rng(0).permutation(dataset.rows("unlabelled"))[:room],
            dataset.classes_in_turn(_MOST_PROBES),
        )
        log.info(
            "Embedding %d tiles, and %d altered copies.", len(rows) + len(pool), copies * len(rows) + 3 * len(probes)
        )

        def embed(tiles: np.ndarray, *alterations: Callable[[np.ndarray, str], np.ndarray]) -> np.ndarray:
            def read(pair: tuple[Callable[[np.ndarray, str], np.ndarray], int]) -> np.ndarray:
                return pair[0](store.pixels(pair[1]), store.digests[pair[1]])

            pairs = [(alter, row) for alter in alterations for row in tiles.tolist()]
            return model.features(Source(read, progress(pairs, "Embedding tiles"), cached=True))

        def numbered(alter: Callable[..., np.ndarray], count: int) -> list[Callable[[np.ndarray, str], np.ndarray]]:
            return [functools.partial(alter, number=number) for number in range(1, count + 1)]

        features = embed(rows, _as_it_is, *numbered(lambda tile, _, number: restaining.posed(tile, number), copies))
        features = np.concatenate([features, embed(pool, _as_it_is)]) if len(pool) else features
        altered = embed(probes, *numbered(restaining.restained, 2), lambda tile, _: restaining.defocused(tile))
        altered, tiles = altered.reshape(3, len(probes), -1), np.append(np.tile(rows, 1 + copies), pool)
        return cls(
            settings,
            dataset,
            features,
            block_widths(model),
            tiles,
            np.searchsorted(rows, probes),
            altered[:2],
            altered[2],
        )

    @property
    def labels(self) -> np.ndarray:
        """Each row's class, or -1."""
        return self.dataset.targets[self.tiles]

    def without(self, held: np.ndarray) -> np.ndarray:
        """Which rows may be learnt from, if the labelled rows `held` are to be scored."""
        store, sides = self.dataset.store, self.dataset.sides
        scored = np.isin(np.arange(len(sides)), self.tiles[held])
        return ~akin(store.tiles, store.digests, scored, (sides == "train") & ~scored)[self.tiles]

    def heads(self, folds: list[Fold], invariance: Invariance) -> Iterator[tuple[Fold, Head]]:
        """For each fold that has a label to learn from."""
        return ((fold, self.head(fold.usable, invariance)) for fold in folds if (self.labels[fold.usable] >= 0).any())

    def head(self, usable: np.ndarray, invariance: Invariance) -> Head:
        labelled, unlabelled = (np.flatnonzero(usable & each) for each in (self.labels >= 0, self.labels < 0))
        labels, groups = self.labels[labelled], [self.dataset.store.tiles[row].group for row in self.tiles[labelled]]
        effects = slide_effects(np.array(groups), labels, self.settings.slide_effect)
        probed, own = usable[self.probes], self.probes[usable[self.probes]]
        changes = (self.restained[:, probed] - self.features[own]).reshape(-1, self.features.shape[1])
        alike = self.labels[own, None] == self.labels[own]
        within_classes = (
            self.features[own] - (alike / alike.sum(1, keepdims=True)).astype(np.float32) @ self.features[own]
        )
        whitening = self.settings.whitening * (len(self.probes) <= _MOST_WHITENED)
        variations = (changes, invariance.strength), (within_classes, whitening)
        targets = np.eye(len(self.dataset.classes), dtype=np.float32)[labels]
        return solve(
            self.features,
            self.widths,
            labelled,
            targets,
            unlabelled,
            self.settings.landmarks,
            effects,
            variations,
            invariance.drops_first_stage,
        )


def _as_it_is(tile: np.ndarray, _: str) -> np.ndarray:
    return tile
