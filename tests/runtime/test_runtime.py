"""Prediction on a CPU: a clean graph, int8, the cache of features, and a process left as it was."""

import collections
import dataclasses
import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest

import jaxkd
from jaxkd.classifier import precision
from jaxkd.classifier.model import Classifier
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.models import registry, weights
from jaxkd.slides.grid import Grid
from tests import support
from tests.slides.making import tissue, write_slide
from tests.support import read_csv

TILES = np.stack([tissue(kind, 1, 1, number) for kind in ("fat", "stroma", "tumour") for number in range(7)])


@pytest.mark.parametrize(("name", "activation", "count"), [("resnet18", "Relu", 17), ("mobilenet_v2", "Clip", 35)])
def test_a_graph_is_channels_first_with_batchnorm_folded_and_plain_activations(name, activation, count):
    variables = jax.tree.map(lambda leaf: np.ones(leaf.shape, np.float32), weights.shapes(registry.build(name, 2)))
    model = Classifier(name, {}, ("a", "b"), (30, 30), None, Preprocessing((30, 30), (32, 32)), variables)
    kinds = collections.Counter(
        each.op_type for each in onnx.load_from_string(model.derived_graphs(False).embed).graph.node
    )
    assert kinds["Transpose"] == 1 and kinds[activation] == count and kinds["Max"] == kinds["Min"] == 0
    assert kinds["Mul"] <= 2 and kinds["Add"] <= 11  # the residual sums


def test_int8_is_near_the_reference_and_does_not_depend_on_the_batch(textured):
    model = jaxkd.load(textured)
    found, reference = model.predict(TILES), dataclasses.replace(model, in_jax=True).predict(TILES)
    assert model.graphs.precision == "int8" and 1e-5 < np.abs(found - reference).max() < 0.1
    np.testing.assert_allclose(jaxkd.load(textured, float32=True).predict(TILES), reference, atol=1e-4)
    np.testing.assert_allclose(np.vstack([model.predict(tile) for tile in TILES]), found, atol=2e-6)


def test_no_pair_of_int8_products_can_overflow_16_bits(textured):
    """Without VNNI, neighbouring products of a weight and an activation of up to 255 are summed in 16 bits."""
    graph = onnx.load(textured / "model" / "embed.onnx").graph
    kernels = [
        each for each in map(onnx.numpy_helper.to_array, graph.initializer) if each.dtype == np.int8 and each.ndim == 4
    ]
    runs = [each.transpose(0, 2, 3, 1).reshape(len(each), -1).astype(int) for each in kernels]
    assert len(runs) > 10 and all(255 * np.abs(run[:, 1:] + run[:, :-1]).max() < 2**15 for run in runs)


@pytest.mark.parametrize("cause", ["disagreement", "asked"])
def test_a_run_uses_float32_when_int8_disagrees_or_it_is_asked_to(
    textured, backbone, tmp_path, monkeypatch, caplog, cause
):
    monkeypatch.setattr(precision, "MOST_DISAGREEMENT", 0 if cause == "disagreement" else 1)
    keys = {"data.path": textured.with_name("tiles"), "train.dtype": "float32" if cause == "asked" else "auto"}
    assert jaxkd.train(jaxkd.load_config("fewshot", backbone | keys), tmp_path)["precision"] == "float32"
    assert ("so the model uses float32" in caplog.text) == (cause == "disagreement")
    model = jaxkd.load(tmp_path)
    np.testing.assert_allclose(model.predict(TILES), dataclasses.replace(model, in_jax=True).predict(TILES), atol=1e-4)


def test_no_slide_is_embedded_twice_nor_read_again(textured, backbone, tmp_path, monkeypatch):
    slide = write_slide(tmp_path / "a.tif", tissue("tumour", 5, 5, 300), tile=128)
    tiles = shutil.copytree(textured.with_name("tiles"), tmp_path / "tiles")
    jaxkd.tile(slide, tiles / "tumour", 96, most=4)
    jaxkd.train(jaxkd.load_config("fewshot", backbone | {"data.path": tiles}), tmp_path / "retrained")
    embedded = support.count_embedded(monkeypatch)
    jaxkd.predict(textured, slide, tmp_path / "first")
    assert sum(embedded) == 25 - 4  # training had the others
    with monkeypatch.context() as patch:
        patch.delattr(Grid, "tile")
        jaxkd.predict(tmp_path / "retrained", slide, tmp_path / "second")
    assert sum(embedded) == 21
    monkeypatch.setenv("JAXKD_CACHE", str(tmp_path / "empty"))
    jaxkd.predict(tmp_path / "retrained", slide, tmp_path / "afresh")
    first, second, afresh = (read_csv(tmp_path / each / "a.csv") for each in ("first", "second", "afresh"))
    assert first != second == afresh
    jaxkd.predict(textured, write_slide(slide, tissue("stroma", 5, 5), tile=128), tmp_path / "changed")
    assert sum(embedded) == 21 + 25 + 25


def test_predicting_imports_no_jax_and_tunes_nothing(textured, tmp_path):
    code = """import sys, jaxkd
jaxkd.predict(*sys.argv[1:])
jaxkd.load(sys.argv[1]).classify(jaxkd.tile(sys.argv[2], sys.argv[3] + "/tiles", 96))
print(*sys.modules)"""
    slide = write_slide(tmp_path / "a.tif", tissue("tumour", 2, 2))
    command = [sys.executable, "-c", code, textured, slide, tmp_path / "out"]
    loaded = subprocess.check_output(command, env=support.on_a_cpu(), text=True).split()
    assert "onnxruntime" in loaded and {"jax", "jaxkd.hardware.memory", "jaxkd.hardware.tuning"}.isdisjoint(loaded)


def test_graphs_never_outlive_their_weights_and_damage_is_refused(textured, tmp_path):
    folder = shutil.copytree(textured / "model", tmp_path / "model")
    model = jaxkd.load(folder)
    halved = dataclasses.replace(model, variables=jax.tree.map(lambda leaf: leaf / 2, model.variables))
    assert np.abs(halved.predict(TILES) - model.predict(TILES)).max() > 0.1
    assert "jaxkd." not in json.dumps(json.loads((folder / "model.json").read_text()))
    (folder / "head.onnx").write_bytes(b"cut")
    with pytest.raises(jaxkd.Refusal, match="damaged"):
        jaxkd.load(folder)


def test_few_of_the_training_tissues_tiles_are_flagged_and_a_new_tissues_are(textured, tmp_path, caplog):
    model = jaxkd.load(textured)
    usual = [tissue(kind, 1, 1, number) for kind in model.classes for number in range(40)]
    assert model.judge(usual).unfamiliar.mean() < 0.1
    jaxkd.predict(
        model,
        write_slide(tmp_path / "a.tif", tissue("lymphocytes", 4, 4)[..., [2, 1, 0]].copy() // 2),
        tmp_path / "out",
    )
    assert "most of it" in caplog.text
