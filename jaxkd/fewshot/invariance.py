"""Chooses how much a head gives up to hold on another lab's scans, by cross-validation on the run's own tiles."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxkd.fewshot.examples import Examples, Fold, Invariance

_WORTH_OF_RESTAINED = 0.04  # beside the tiles as they are: the restaining is harsher than most labs' differences
_MOST_TILES = 1000  # so that choosing is quick however many there are
# The standard errors by which the first stage must help, to be kept. With few labels, a gain is nearly always luck.
_ERRORS, _ERRORS_IF_FEW, _FEW = 1, 3, 500


class _Trial(NamedTuple):
    invariance: Invariance
    plain: np.ndarray  # for each held-out tile, how surely it is right
    merit: float


def best_invariance(examples: Examples, folds: list[Fold]) -> Invariance:
    """The strength that scores best with restained tiles counted too. The first stage goes unless it clearly helps."""
    settings = examples.settings
    choices = {"auto": (False, True), "keep": (False,), "drop": (True,)}[settings.first_stage]
    candidates = [[Invariance(each, drops) for each in settings.restaining or (0,)] for drops in choices]
    if len(candidates) == len(candidates[0]) == 1:
        return candidates[0][0]
    sampled = np.isin(examples.tiles, examples.dataset.classes_in_turn(_MOST_TILES))
    sampled[examples.dataset.counts["train"] :] = False  # nor their copies
    small = [Fold(held[sampled[held]], usable & sampled) for held, usable in folds]
    best = [max((_try(examples, small, each) for each in own), key=lambda trial: trial.merit) for own in candidates]
    gain = best[0].plain - best[-1].plain
    errors = _ERRORS if len(gain) > _FEW else _ERRORS_IF_FEW
    return best[0 if len(gain) and gain.mean() > errors * gain.std() / np.sqrt(len(gain)) else -1].invariance


def _try(examples: Examples, folds: list[Fold], invariance: Invariance) -> _Trial:
    def right(scores: np.ndarray, rows: np.ndarray) -> list[float]:
        """Smoothed, so that a few close calls do not decide."""
        return special.softmax(16 * scores, 1)[np.arange(len(rows)), examples.labels[rows]].tolist()

    plain, restained = [], []
    for (held, _), head in examples.heads(folds, invariance):
        plain += right(head.scores(examples.features[held]), held)
        own = np.isin(examples.probes, held)
        for copies in examples.restained:
            restained += right(head.scores(copies[own]), examples.probes[own])
    merit = sum(plain) / max(1, len(plain)) + _WORTH_OF_RESTAINED * sum(restained) / max(1, len(restained))
    return _Trial(invariance, np.array(plain), merit)
