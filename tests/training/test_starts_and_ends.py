"""What a phase does before its first step and after its last."""

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import jaxkd
from jaxkd.models.convolution import convolve
from jaxkd.models.weights import starting_weights
from jaxkd.training import probe
from tests import support


@pytest.mark.parametrize("method", ["kdctcnet", "sampling"])
def test_a_method_with_crops_predicts_with_whole_tiles_statistics(tmp_path, method):
    tiles = support.write_tiles(tmp_path / "tiles", 2, (16, 16))
    jaxkd.train(
        support.config(tiles, method=method, data__test_share=0, train__batch_size=6, train__steps=3), tmp_path / "run"
    )
    model, pixels = jaxkd.load(tmp_path / "run"), support.dataset(tiles).store.resident
    maps = convolve(model.network.normalise(pixels, np.float32), model.variables["params"]["conv1"]["kernel"], 2)
    stats = model.variables["batch_stats"]["bn1"]
    np.testing.assert_allclose(stats["mean"], maps.mean((0, 1, 2)), atol=1e-4)
    np.testing.assert_allclose(stats["var"], maps.var((0, 1, 2), ddof=1), rtol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_probe_as_a_dense_layer_gives_scikit_learns_probabilities(classes):
    labels = np.arange(40) % classes
    features = np.random.default_rng(0).normal(labels[:, None], 1, (40, 5))
    features = 7 + 0.01 * features / features.std(0)
    head, scaled = probe.solved(features, labels, classes), (features - features.mean(0)) / 0.013
    expected = LogisticRegression(C=0.01).fit(scaled, labels).predict_proba(scaled)
    np.testing.assert_allclose(jax.nn.softmax(features @ head["kernel"] + head["bias"]), expected, atol=1e-3)


def test_a_frozen_stage_does_not_change_and_a_probe_starts_the_head(tiles, tmp_path):
    keys = {"method": "finetune", "train__head_start": "probe", "train__frozen_stages": 1, "train__weight_decay": 0.1}
    config = support.config(tiles, train__steps=1, train__learning_rate=0.01, **keys)
    assert jaxkd.train(config, tmp_path)["accuracy"] == 1
    before, after = starting_weights("tiny", 3, "random", 0, "")[1], jaxkd.load(tmp_path).variables
    for kind, name in ("params", "conv1"), ("params", "layer1.0"), ("batch_stats", "bn1"):
        jax.tree.map(np.testing.assert_array_equal, before[kind][name], after[kind][name])
