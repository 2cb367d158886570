"""What a phase does before its first step and after its last."""

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import jaxkd
from jaxkd.experiment.plan import plan
from jaxkd.models.convolution import convolve
from jaxkd.models.weights import starting_weights
from jaxkd.support.errors import Refusal
from jaxkd.training import probe
from tests import support


@pytest.mark.parametrize(("method", "window"), [("kdctcnet", 1), ("sampling", 1), ("finetune", 0.75)])
def test_training_on_parts_of_tiles_predicts_with_whole_tiles_statistics(tmp_path, method, window):
    tiles = support.write_tiles(tmp_path / "tiles", 2, (24, 24))
    keys = {"method": method, "views__window": window, "data__test_share": 0, "train__batch_size": 6}
    jaxkd.train(support.config(tiles, train__steps=3, model__input_size=24, **keys), tmp_path / "run")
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


def test_a_frozen_stage_does_not_change_and_a_probe_starts_the_head(tiles, backbone, tmp_path):
    keys = {"method": "finetune", "train__head_start": "probe", "train__frozen_stages": 1, "train__weight_decay": 0.1}
    keys |= {
        "model__name": "resnet",
        "model__input_size": 48,
        "model__weights": (weights := backbone["texture.backbones"]),
    }
    config = support.config(tiles, train__steps=1, train__learning_rate=0.001, **keys)
    assert jaxkd.train(config, tmp_path)["accuracy"] == 1
    before, after = starting_weights("resnet", 3, weights, 0, "")[1], jaxkd.load(tmp_path).variables
    for kind, name in ("params", "conv1"), ("params", "layer1.0"), ("batch_stats", "bn1"):
        jax.tree.map(np.testing.assert_array_equal, before[kind][name], after[kind][name])


def test_random_weights_are_not_frozen():
    phases = plan(jaxkd.load_config("bach", {"teacher.weights": "random", "phases.0.frozen_stages": 1})).lessons
    assert [(each.schedule.frozen_stages, each.schedule.fixed_statistics) for each in phases] == [
        (0, False),
        (1, False),
    ] * 2


@pytest.mark.pretrained
def test_the_cut_resnext_has_the_whole_ones_first_stages():
    whole, cut = (
        starting_weights(name, 3, "pretrained", 0, "")[1]["params"] for name in ("resnext50_32x4d", "resnext50_cut")
    )
    assert cut.pop("fc")["kernel"].shape == (1024, 3)
    jax.tree.map(
        np.testing.assert_array_equal,
        cut,
        {name: whole[name] for name in whole if not name.startswith(("fc", "layer4"))},
    )


def test_a_cut_network_is_no_backbone(tiles, tmp_path):
    with pytest.raises(Refusal, match="Name the whole one"):
        jaxkd.train(jaxkd.load_config("fewshot", {"data.path": tiles, "texture.backbones": "resnext50_cut"}), tmp_path)


def test_a_teacher_takes_turns_on_the_same_windows_at_its_own_size(tiles, tmp_path):
    keys = {"teacher__name": "wider", "teacher__input_size": 32, "model__input_size": 24, "views__window": 0.75}
    assert jaxkd.train(support.config(tiles, method="bilateral", train__steps=10, **keys), tmp_path)["accuracy"] == 1
    assert jaxkd.load(tmp_path / "phases" / "2" / "model").preprocessing.input_size == (32, 32)
    with pytest.raises(Refusal, match="windows under 16 px"):
        jaxkd.train(support.config(tiles, views__window=0.5), tmp_path / "small")
