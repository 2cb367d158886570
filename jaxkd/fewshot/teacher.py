"""The closed-form phase: a texture model from labelled and unlabelled tiles, cross-validated and calibrated."""

import dataclasses
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from jaxkd.classifier import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.data.folds import draw_folds, lacking_note
from jaxkd.fewshot import features as described
from jaxkd.fewshot.head import Head, slide_effects, solve

_MOST_TILES_WITH_COPIES = 150  # past this, copies double the work and add nothing
_USUAL_SHARPNESS = 8.0


class Solved(NamedTuple):
    model: Classifier
    held_out: np.ndarray  # each training tile's probabilities from the fold that lacked it
    folds: str  # how those were made
    notes: list[str]  # on classes that a fold lacked


def solve_teacher(config: ConfigDict, model: Classifier, dataset: Dataset) -> Solved:
    store, rows, most = dataset.store, dataset.rows("train"), config.texture.landmarks
    copies = 1 + (config.texture.copies if len(rows) <= _MOST_TILES_WITH_COPIES else 0)
    pool = np.random.default_rng(0).permutation(dataset.rows("unlabelled"))[: max(0, most - copies * len(rows))]
    sources = np.append(np.tile(rows, copies), pool)  # the tile of each row of the features
    numbers = np.append(np.arange(copies).repeat(len(rows)), np.zeros(len(pool), int))
    features, widths = described.cached_features(model, store, sources, numbers), described.block_widths(model)
    is_labelled = np.arange(len(sources)) < copies * len(rows)
    groups = np.array([store.tiles[row].group for row in sources])
    one_hot = np.eye(len(dataset.classes), dtype=np.float32)

    def head_from(usable: np.ndarray) -> Head:
        labelled, unlabelled = np.flatnonzero(usable & is_labelled), np.flatnonzero(usable & ~is_labelled)
        labels = dataset.targets[sources[labelled]]
        effects = slide_effects(groups[labelled], labels, config.texture.slide_effect)
        return solve(features, widths, labelled, one_hot[labels], unlabelled, most, effects)

    fold_of, kind = draw_folds(dataset.tiles("train"), store.digests[rows], config.texture.folds, config.seed)
    scores, learnable = np.zeros((len(rows), len(one_hot)), np.float32), np.zeros(len(rows), bool)
    notes = []
    for fold in np.unique(fold_of):
        held = np.flatnonzero(fold_of == fold)
        # A held-out tile's copies go with it, and so do the unlabelled tiles of its slide.
        usable = ~np.isin(store.digests[sources], store.digests[rows[held]])
        if kind == "by slide":
            usable &= ~np.isin(groups, groups[held])
        if (usable & is_labelled).any():
            scores[held] = head_from(usable).scores(features, held)
            learnable[held] = np.isin(dataset.targets[rows[held]], dataset.targets[sources[usable]])
        if unlearnt := [store.tiles[row] for row in rows[held[~learnable[held]]]]:
            notes.append(lacking_note(unlearnt))

    sharpness = calibrate(scores[learnable], dataset.targets[rows[learnable]])
    head = head_from(np.ones(len(sources), bool))
    params = model.variables["params"] | {"kernel_head": head._replace(votes=head.votes * sharpness)._asdict()}
    solved = dataclasses.replace(
        model,
        options=model.options | {"landmarks": len(head.landmarks)},
        variables=model.variables | {"params": params},
        learnt_from=frozenset(store.digests[sources].tolist()),
    )
    held_out = described.with_glass(model, store, rows, special.softmax(sharpness * scores, 1))
    return Solved(solved, held_out, kind, notes)


def calibrate(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor on held-out scores with the least log loss.

    A weak pull toward the usual factor keeps a few tiles that are all right from making the model certain.
    """
    factors = np.geomspace(1, 64, 121)
    losses = [-special.log_softmax(factor * scores, 1)[np.arange(len(labels)), labels].sum() for factor in factors]
    return float(factors[np.argmin(losses + 2 * np.log(factors / _USUAL_SHARPNESS) ** 2)])
