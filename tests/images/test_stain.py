import functools

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from jaxkd import Refusal
from jaxkd.images import stain


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def known_stains(seed):
    usual = np.array([[0.65, 0.70, 0.29], [0.15, 0.93, 0.25]])
    return unit(np.abs(usual + np.random.default_rng(seed).normal(0, 0.06, (2, 3))))


def stained(stains, seed=0, strength=1.0):
    """Pixels hold one stain, the other, both or neither, with sensor noise."""
    random = np.random.default_rng(seed)
    amounts = random.gamma(4, 0.2 * strength, (96, 96, 2)) * (random.random((96, 96, 2)) < [0.5, 0.7])
    return np.clip(255 * np.exp(-amounts @ stains) + random.normal(0, 1, (96, 96, 3)), 0, 255).round().astype(np.uint8)


def degrees(found, truth):
    return np.degrees(np.arccos(np.minimum(np.sum(np.asarray(found)[:2, :3] * truth, 1), 1)))


@pytest.mark.parametrize(("method", "within"), [("vahadane", 3), ("macenko", 5)])
def test_known_stain_vectors_are_recovered(method, within):
    errors = [
        degrees(stain.estimate(stained(known_stains(seed), seed), method), known_stains(seed)) for seed in range(20)
    ]
    print(method, "largest error in degrees", np.max(errors))
    assert np.max(errors) < within


def test_the_sparse_code_is_scikit_learns_lasso():
    stains, densities = known_stains(0), np.random.default_rng(0).uniform(0, 1.5, (200, 3)) ** 2
    expected = Lasso(stain.SPARSITY / 3, fit_intercept=False, positive=True, tol=1e-12).fit(stains.T, densities.T).coef_
    np.testing.assert_allclose(stain._sparse_code(densities, stains).T, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["vahadane", "macenko"])
def test_the_same_tissue_in_other_stains_gets_the_targets_colours(method):
    target, other = stained(known_stains(1)), stained(known_stains(2), strength=0.7)
    normalise = functools.partial(stain.normalise, stain.fit(method, [target[None]]))
    assert np.abs(other - target.astype(int)).mean() > 12
    assert np.abs(normalise(other) - target.astype(int)).mean() < 3
    assert np.abs(normalise(target) - target.astype(int)).max() <= 1


def test_blank_and_barely_stained_tiles_pass_through():
    normalise = functools.partial(stain.normalise, stain.fit("vahadane", [stained(known_stains(1))[None]]))
    white = np.full((96, 96, 3), 255, np.uint8)
    speck = white.copy()
    speck[:8, :8] = stained(known_stains(2))[:8, :8]
    one_stain = stained(known_stains(2)[[1, 1]])
    for tile in (
        white,
        white * 0,
        white // 2,
        white - [0, 90, 40],
        speck,
        stained(known_stains(2), strength=0.03),
        one_stain,
    ):
        assert np.array_equal(normalise(tile.astype(np.uint8)), tile)
    with pytest.raises(Refusal, match="No tile has two stains"):
        stain.fit("vahadane", [white[None]])


def test_estimates_are_computed_once(monkeypatch):
    tiles = np.stack([stained(known_stains(seed), seed) for seed in (30, 31, 30)])
    target = stain.fit("vahadane", [tiles])
    direct = np.stack([stain.normalise(target, tile) for tile in tiles])
    monkeypatch.delattr(stain, "estimate")
    assert np.array_equal(stain.normalise_cached(target, tiles), direct)
