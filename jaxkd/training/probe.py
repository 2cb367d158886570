"""A new head starts as a linear probe, so that training begins from what the frozen features can tell."""

import dataclasses

import numpy as np
from sklearn.linear_model import LogisticRegression

from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.support.trees import Tree

_MOST_TILES = 2000
_INVERSE_PENALTY = 0.01  # scikit-learn's C. A weaker penalty fits every label, and leaves no gradient to train by


def has_new_head(model: Classifier) -> bool:
    return not model.variables["params"][model.network.head_name]["kernel"].any()


def with_probe(model: Classifier, dataset: Dataset) -> Tree:
    """The model's variables, with logistic regression on its standardised features as their head."""
    rows, params = dataset.classes_in_turn(_MOST_TILES), model.variables["params"]
    model = dataclasses.replace(model, dtype="float32")
    features = model.features(model.stored(dataset.store, rows))
    head = solved(features, dataset.targets[rows], len(model.classes))
    return model.variables | {"params": params | {model.network.head_name: head}}


def solved(features: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """A dense layer for the raw features."""
    centre, spread = features.mean(0), features.std(0)
    spread += 0.3 * spread.mean() + 1e-9  # or a feature that is nearly dead would get a huge weight
    probe = LogisticRegression(C=_INVERSE_PENALTY, max_iter=300).fit((features - centre) / spread, labels)
    known = probe.classes_[-len(probe.coef_) :]  # of two classes, only the second has weights
    kernel, bias = np.zeros((len(centre), classes), np.float32), np.zeros(classes, np.float32)
    kernel[:, known], bias[known] = (probe.coef_ / spread).T, probe.intercept_ - probe.coef_ @ (centre / spread)
    return {"kernel": kernel, "bias": bias}
