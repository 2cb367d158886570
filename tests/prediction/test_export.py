import dataclasses
import json

import jax
import numpy as np
import onnx
import onnxruntime
import pytest

import jaxkd
from jaxkd import cli
from jaxkd.classifier.model import Classifier
from jaxkd.data import synthetic
from jaxkd.images.preprocessing import Preprocessing, Stain
from jaxkd.images.resize import conform
from jaxkd.images.stain import estimate
from jaxkd.models import registry, weights
from jaxkd.runtime import operations
from jaxkd.runtime.graph import to_onnx
from tests.support import ROOT

STORED = ROOT / "tests" / "stored" / "format1"
SHALLOW = {
    "texture": {"backbones": [{"architecture": "resnet18", "options": {"depths": [1, 1]}, "poses": 2}], "landmarks": 5},
    "resnet18": {"depths": [1, 1]},
    "resnext50_32x4d": {"depths": [1, 1]},
    "resnext29_8x64d": {"depths": [1]},
    "mobilenet_v2": {},
    "mobilenet_v3_small": {},
    "vit": {"width": 32, "depth": 4, "heads": 2, "hidden": 16, "patch": 7, "grid": 5, "registers": 2, "swiglu": True},
}


def agrees(model, path):
    tiles = np.stack([conform(tile.pixels(), model.tile_size) for tile in synthetic.tiles()[3::50]])
    (found,) = onnxruntime.InferenceSession(path).run(["probabilities"], {"tiles": tiles})
    expected = model.predict(tiles)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.abs(np.log(found / expected)).max() < 0.05 * np.ptp(np.log(expected), axis=0).max()


@pytest.mark.parametrize("name", SHALLOW)
def test_each_kind_of_network(name, tmp_path):
    random = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("gain", "votes"):
            return random.normal(0, 10, leaf.shape).astype(np.float32)
        if path[-1].key == "kernel":
            return random.normal(0, 1.4 / np.sqrt(np.prod(leaf.shape[:-1])), leaf.shape).astype(np.float32)
        return random.normal(path[-1].key in ("var", "scale"), 0.1, leaf.shape).astype(np.float32)

    variables = jax.tree.map_with_path(draw, weights.shapes(registry.build(name, 3, **SHALLOW[name])))
    model = Classifier(
        name, SHALLOW[name], ("a", "b", "c"), (30, 41), None, Preprocessing((30, 41), (35, 48)), variables
    )
    jaxkd.export(model, tmp_path / "model.onnx")
    agrees(model, tmp_path / "model.onnx")


def test_the_texture_model_and_what_a_file_says_of_itself(tmp_path, tiles):
    assert cli.main(["export", str(STORED / "texture"), f"--out={tmp_path / 'a.onnx'}", f"--check={tiles}"]) == 0
    agrees(jaxkd.load(STORED / "texture"), tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    told = {each.key: json.loads(each.value) for each in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert told == {"classes": ["fat", "stroma", "tumour"], "mpp": None}


@pytest.mark.parametrize("method", ["vahadane", "macenko"])
def test_the_first_resize_and_the_stain_step_are_inside(finished, tmp_path, method):
    stain = Stain(method, estimate(synthetic.tiles()[0].pixels(), method).tolist())
    steps = Preprocessing((48, 48), (16, 16), stain)
    model = dataclasses.replace(jaxkd.load(finished[1]), tile_size=(96, 96), preprocessing=steps)
    jaxkd.export(model, tmp_path / "model.onnx")
    agrees(model, tmp_path / "model.onnx")


def test_what_cannot_be_translated_or_disagrees_leaves_no_file(finished, tmp_path, refused, monkeypatch):
    with pytest.raises(jaxkd.Refusal, match="operation sin"):
        to_onnx(lambda x: jax.numpy.sin(x / 2), {"in": np.zeros(3, np.uint8)}, "out")
    monkeypatch.setitem(operations.RULES, "sub", operations.RULES["add"])
    assert "differ from JAX's" in refused("export", finished[1], "--out", tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
