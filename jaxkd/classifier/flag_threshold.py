"""Gives a trained model what it needs to flag unfamiliar tiles, with a threshold from tiles that are held out."""

import dataclasses

import numpy as np

from jaxkd.classifier.familiarity import MOST_KNOWN, Known
from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.data.folds import folds_within_slides

_FLAGGED = 0.04  # of the training slides' other tissue
_FOLDS = 8


def with_known(model: Classifier, dataset: Dataset) -> Classifier:
    store, rows = dataset.store, dataset.classes_in_turn(MOST_KNOWN)
    features, labels = model.features(model.stored(store, rows)), dataset.targets[rows]
    fold_of = folds_within_slides([store.tiles[row] for row in rows], store.digests[rows], _FOLDS)
    held_out: list[float] = []
    for held in (fold_of == fold for fold in np.unique(fold_of)):
        if (scored := held & np.isin(labels, labels[~held]) & np.array(model.is_tissue)[labels]).any():
            held_out += Known.of(features[~held], labels[~held]).novelty(features[scored]).tolist()
    level = min(1, (1 - _FLAGGED) * (1 + 1 / len(held_out))) if held_out else 0  # as a conformal predictor has it
    threshold = np.quantile(held_out, level) if held_out else np.inf
    return dataclasses.replace(model, known=Known.of(features, labels, float(threshold)))
