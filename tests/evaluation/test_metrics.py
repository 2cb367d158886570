import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import calibration
from sklearn import metrics as reference

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.evaluation import metrics


def tiles(labels):
    return [Tile("", "", open, label) for label in labels]


@given(st.integers(0, 1000))
def test_scores_match_scikit_learn(seed):
    random, classes = np.random.default_rng(seed), ["a", "b", "c", "d"]
    truth = np.append(np.arange(4), random.choice(4, 80, p=[0.5, 0.3, 0.1, 0.1]))
    probabilities = special.softmax(np.eye(4)[truth] + random.integers(0, 3, (84, 4)), 1)  # with ties
    predicted, found = (
        probabilities.argmax(1),
        metrics.score(tiles(classes[each] for each in truth), classes, Verdicts.of(probabilities)),
    )
    wilson = stats.binomtest(int(np.sum(truth == predicted)), 84).proportion_ci(method="wilson")
    assert found["accuracy_interval"] == pytest.approx(tuple(wilson))
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(truth, predicted))
    assert found["balanced_accuracy"] == pytest.approx(reference.balanced_accuracy_score(truth, predicted))
    assert found["macro_f1"] == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    assert found["auroc"] == pytest.approx(reference.roc_auc_score(truth, probabilities, multi_class="ovr"))
    assert found["confusion"]["counts"] == reference.confusion_matrix(truth, predicted).tolist()
    precision = [found["per_class"][name]["precision"] for name in classes]
    assert precision == pytest.approx(reference.precision_score(truth, predicted, average=None))
    calibrated = found["calibration"]
    assert calibrated["log_loss"] == pytest.approx(reference.log_loss(truth, probabilities))
    assert calibrated["brier"] == pytest.approx(reference.brier_score_loss(truth, probabilities))
    right, confidence = calibration.calibration_curve(truth == predicted, probabilities.max(1), n_bins=10)
    assert calibrated["ece"] == pytest.approx(
        np.abs(right - confidence) @ [each["tiles"] for each in calibrated["bins"]] / 84
    )


def test_classes_match_by_name_when_the_test_set_lacks_one_and_adds_one():
    found = metrics.score(tiles(["c", "c", "b", "a0"]), ["a", "b", "c"], Verdicts.of(np.eye(3)[[2, 1, 1, 0]]))
    assert found["accuracy"] == 0.5 and found["balanced_accuracy"] == 0.5
    assert {name: each["recall"] for name, each in found["per_class"].items()} == {"a": None, "b": 1, "c": 0.5, "a0": 0}


def test_the_interval_over_slides_covers_the_truth_where_the_one_over_tiles_does_not():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(8), 100)
    draws = [random.random(800) < random.beta(8, 2, 8)[groups] for _ in range(400)]

    def coverage(groups):
        return np.mean([low <= 0.8 <= high for low, high in (metrics.interval(right, groups) for right in draws)])

    assert 0.9 < coverage(groups) < 0.99 and coverage(None) < 0.6
