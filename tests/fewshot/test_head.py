import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special
from sklearn.kernel_ridge import KernelRidge

from jaxkd.classifier.familiarity import Known
from jaxkd.data.folds import draw_folds
from jaxkd.data.tiles import Tile
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.fitting import calibrate
from jaxkd.fewshot.head import nuisance, slide_effects, solve

WIDTHS, NONE = [[10, 10], [10]], np.zeros(0, int)


def clusters(labels, noise, seed=0):
    centres = np.random.default_rng(0).normal(size=(8, 30))
    return (centres[labels] + np.random.default_rng(seed + 1).normal(0, noise, (len(labels), 30))).astype(np.float32)


def test_the_head_is_scikit_learns_kernel_ridge():
    labels, rows = np.arange(90) % 3, np.arange(60)
    features = clusters(labels, 2)
    head = solve(features, WIDTHS, rows, np.eye(3)[labels[rows]], NONE, 100)
    points = head.points(features)
    reference = KernelRidge(0.01, kernel="rbf", gamma=0.75).fit(points[rows], np.eye(3)[labels[rows]] - 1 / 3)
    np.testing.assert_allclose(head.scores(features[60:90]), reference.predict(points[60:]), atol=1e-3)


def test_landmarks_lose_little_and_include_a_rare_class():
    labels = np.append(np.arange(1500) % 3, [3] * 5)
    features, rows, every = clusters(labels, 1), np.arange(500, 1505), np.arange(1505)
    few, exact = (solve(features, WIDTHS, rows, np.eye(4)[labels[rows]], NONE, most) for most in (80, 2000))
    assert np.mean(few.scores(features[every]).argmax(1) == exact.scores(features[every]).argmax(1)) > 0.99
    rare = few.points(features[-5:])
    assert len(few.landmarks) == 80 and np.allclose((rare @ few.landmarks.T).max(1), 1)


@pytest.mark.parametrize("counts", [(80, 80, 80, 80), (200, 60, 20, 10), (40, 40, 40, 40, 160)])
def test_unlabelled_tiles_help_whatever_their_shares_and_with_a_class_unknown(counts):
    labels = np.concatenate([np.arange(408) % 4, np.repeat(np.arange(len(counts)), counts)])
    known, tested, pool = np.split(np.arange(len(labels)), [8, 408])

    def accuracy(seed, pool):
        features = clusters(labels, 1.6, seed)
        head = solve(features, WIDTHS, known, np.eye(4)[labels[known]], pool, 1000)
        return np.mean(head.scores(features[tested]).argmax(1) == labels[tested])

    assert np.mean([accuracy(seed, pool) - accuracy(seed, NONE) for seed in range(5)]) > 0.01


def test_calibration_finds_the_true_factor_and_stays_modest_on_a_few_right_tiles():
    random = np.random.default_rng(0)
    scores = random.normal(0, 0.3, (4000, 4))
    labels = random.multinomial(1, special.softmax(5 * scores, 1)).argmax(1)
    assert calibrate(scores, labels) == pytest.approx(5, rel=0.08)
    assert calibrate(np.eye(4) / 2, np.arange(4)) < 12


def test_choosing_covers_every_cluster_and_then_goes_to_the_border():
    labels = np.repeat(np.arange(4), [150, 30, 10, 10])
    features = clusters(labels, 0.2)
    assert set(labels[choose_tiles(features, WIDTHS, np.full(200, -1), 4, 100, 0)]) == {0, 1, 2, 3}
    features = np.vstack([features, (features[:150] + clusters(np.ones(150, int), 0.2, 1)) / 2])
    known = np.where(np.isin(np.arange(350), [0, 170, 185, 195]), np.resize(labels, 350), -1)
    assert choose_tiles(features, WIDTHS, known, 4, 100, 0).min() >= 200


@given(st.integers(0, 1000))
def test_folds_keep_slides_blocks_and_copies_whole(seed):
    random = np.random.default_rng(seed)
    labels, slides, digests = random.choice(["a", "b"], 64), random.choice(list("0123456"), 64), np.arange(64) // 2

    def folds(groups, places=(None,) * 64):
        tiles = [Tile("", "", open, *each, place=place) for *each, place in zip(labels, groups, places, strict=True)]
        return draw_folds(tiles, digests, 5, seed)

    grid = [(x, y) for x in range(8) for y in range(8)]
    for (fold_of, kind), units, words in (
        (folds(slides), slides, "by slide"),
        (folds(["one"] * 64, grid), [(x // 2, y // 2) for x, y in grid], "within-slide, by spatial blocks"),
        (folds([""] * 64), digests, "by random tiles"),
    ):
        assert kind == words and len(set(fold_of)) == 5
        assert len(set(zip(units, fold_of, strict=True))) == len(set(units))


@pytest.mark.parametrize("most", [1000, 60])
def test_slide_effects_are_a_gaussian_process_with_an_error_that_a_slides_class_shares(most):
    labels, slides, rows = np.arange(240) % 3, np.arange(240) // 3 % 4, np.arange(120)
    features = clusters(labels, 0.5) + clusters(3 + slides, 0, 1)
    head = solve(
        features, WIDTHS, rows, np.eye(3)[labels[rows]], NONE, most, slide_effects(slides[rows], labels[rows], 0.1)
    )
    points, cells = head.points(features), (3 * slides + labels)[rows]
    gram = np.exp(1.5 * (points @ points[rows].T - 1))
    if most < 120:  # as the landmarks see it
        near = np.exp(1.5 * (points.astype(float) @ head.landmarks.T - 1))
        gram = near @ np.linalg.solve(np.exp(1.5 * (head.landmarks @ head.landmarks.T - 1)), near[rows].T)
    reference = KernelRidge(0.01, kernel="precomputed")
    reference.fit(gram[rows] + 0.1 * (cells[:, None] == cells), np.eye(3)[labels[rows]] - 1 / 3)
    found = head.scores(features[120:])
    np.testing.assert_allclose(found, reference.predict(gram[120:]), atol=3e-3)


def test_playing_down_is_the_inverse_root_of_the_changes_covariance():
    changes = np.random.default_rng(0).normal(size=(40, 30)).astype(np.float32) * np.linspace(
        0.01, 1, 30, dtype=np.float32
    )
    found = nuisance([(changes, 10)], np.ones(30))
    expected = linalg.inv(linalg.sqrtm(np.eye(30) + 10 * changes.T @ changes / 40))
    np.testing.assert_allclose(np.eye(30) - found.T @ found, expected, atol=2e-3)


def test_a_head_that_plays_down_restaining_holds_where_stain_stood_in_for_the_class():
    labels, rows, stain = np.arange(200) % 2, np.arange(60), np.eye(30, dtype=np.float32)[:8].sum(0)
    features = clusters(labels, 1) + np.outer(6 * labels - 3, stain).astype(np.float32)
    changes = np.outer(np.random.default_rng(0).normal(0, 6, 50), stain).astype(np.float32)
    swapped = features[60:] - np.outer(12 * labels[60:] - 6, stain)

    def accuracy(strength):
        head = solve(features, WIDTHS, rows, np.eye(2)[labels[rows]], NONE, 100, None, [(changes, strength)])
        return np.mean(head.scores(swapped).argmax(1) == labels[60:])

    assert accuracy(0) < 0.5 and accuracy(160) > 0.9


def test_the_flag_finds_a_new_cluster_at_the_threshold_of_held_out_tiles():
    labels = np.arange(800) % 4
    features, fitted = np.hstack([clusters(labels, 0.5, seed) for seed in range(4)]), np.flatnonzero(labels < 3)[:60]
    novelty = Known.of(features[fitted], labels[fitted]).novelty(features[100:])
    assert np.mean(novelty[labels[100:] == 3] > np.quantile(novelty[labels[100:] < 3], 0.96)) > 0.9
