"""The closed-form phase: a texture model from labelled and unlabelled tiles, cross-validated and calibrated."""

import dataclasses
import logging
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxkd.classifier.model import Classifier
from jaxkd.classifier.precision import with_frozen_graphs, with_solved_head
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.dataset import Dataset
from jaxkd.data.folds import draw_folds, lacking_note
from jaxkd.fewshot.examples import Examples, Fold
from jaxkd.fewshot.head import Head
from jaxkd.fewshot.invariance import best_invariance
from jaxkd.fewshot.settings import TextureSettings

log = logging.getLogger(__name__)
USUAL_SHARPNESS = 8.0


class Fitted(NamedTuple):
    model: Classifier
    held_out: Verdicts  # each training tile's, from the fold that lacked it
    told: dict[str, Any]  # how the `folds` were made, `notes` on classes that one lacked, and the `fragility`
    head: Head
    sharpness: float  # the factor from its scores to the model's logits


def fit_texture(settings: TextureSettings, model: Classifier, dataset: Dataset) -> Fitted:
    """In int8 or, if that does not agree with float32 once there is a head to tell by, again in float32."""
    for int8 in (True, False):
        frozen = with_frozen_graphs(model, int8)
        fitted = fit_head(frozen, Examples.embedded(settings, frozen, dataset))
        if whole := with_solved_head(fitted.model, dataset, settings.checks_int8):
            break
    return fitted._replace(model=whole or fitted.model)


def fit_head(model: Classifier, examples: Examples) -> Fitted:
    dataset, settings, labels = examples.dataset, examples.settings, examples.labels
    store, rows = dataset.store, dataset.rows("train")
    fold_of, kind = draw_folds(dataset.tiles("train"), store.digests[rows], settings.folds, settings.seed)
    folds = [Fold(held, examples.without(held)) for held in (np.flatnonzero(fold_of == n) for n in np.unique(fold_of))]
    invariance = best_invariance(examples, folds)

    scores, learnable = np.zeros((len(rows), len(dataset.classes)), np.float32), np.zeros(len(rows), bool)
    altered, notes = np.zeros((3, len(examples.probes), len(dataset.classes))), []
    for (held, usable), head in examples.heads(folds, invariance):
        scores[held], learnable[held] = head.scores(examples.features[held]), np.isin(labels[held], labels[usable])
        own = np.isin(examples.probes, held)
        altered[:, own] = [head.scores(each[own]) for each in (*examples.restained, examples.defocused)]
    for held, _ in folds:
        if unlearnt := [store.tiles[row] for row in rows[held[~learnable[held]]]]:
            notes.append(lacking_note(unlearnt, kind))

    sharpness = calibrate(scores[learnable], labels[: len(rows)][learnable])
    head = examples.head(np.ones(len(labels), bool), invariance)
    solved = dataclasses.replace(_with_head(model, head, sharpness), seen=dataset.seen(np.unique(examples.tiles)))
    blank = np.concatenate([model.is_blank(np, batch) for batch in store.batches(rows, 16)])
    held_out = solved.verdicts(special.softmax(sharpness * scores, 1), blank)

    def accuracy(found: np.ndarray) -> float:
        answers = solved.verdicts(special.softmax(sharpness * found, 1), blank[examples.probes]).names(dataset.classes)
        return float(np.mean(np.equal(answers, np.array(dataset.classes)[labels[examples.probes]])))

    fragility = {
        "tiles": len(examples.probes),
        "plain": accuracy(scores[examples.probes]),
        "restained": (accuracy(altered[0]) + accuracy(altered[1])) / 2,
        "defocused": accuracy(altered[2]),
        **invariance._asdict(),
    }
    log.info(
        "Held out, %(tiles)d tiles score %(plain).3f; restained, %(restained).3f; out of focus, %(defocused).3f.",
        fragility,
    )
    return Fitted(solved, held_out, {"folds": kind, "notes": notes, "fragility": fragility}, head, sharpness)


def _with_head(model: Classifier, head: Head, sharpness: float) -> Classifier:
    weights = {
        "centre": head.centre,
        "gain": head.gain,
        "landmarks": head.landmarks,
        "votes": head.coefficients * sharpness,
    }
    weights |= {"nuisance": head.nuisance} if len(head.nuisance) else {}
    return dataclasses.replace(
        model,
        options=model.options | {"landmarks": len(head.landmarks), "directions": len(head.nuisance)},
        variables=model.variables | {"params": model.variables["params"] | {model.network.head_name: weights}},
    )


def calibrate(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor on held-out scores with the least log loss.

    A weak pull toward the usual factor keeps a few tiles that are all right from making the model certain.
    """
    factors = np.geomspace(1, 64, 121)
    losses = [-special.log_softmax(factor * scores, 1)[np.arange(len(labels)), labels].sum() for factor in factors]
    return float(factors[np.argmin(losses + 2 * np.log(factors / USUAL_SHARPNESS) ** 2)])
