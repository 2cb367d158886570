import numpy as np
import pytest
import safetensors.numpy

from jaxkd import Refusal
from jaxkd.models import registry
from jaxkd.models.weights import starting_weights
from tests.reference import porting


@pytest.fixture
def file(tmp_path):
    tensors = porting.seeded_tensors(registry.build("resnet34", 1000))
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors", tensors


def start(name, source):
    return starting_weights(name, 3, str(source), 0, "model.weights")[1]


def test_a_local_file_fills_all_but_the_head(file):
    found = porting.as_torch(start("resnet34", file[0]))
    assert found["fc.weight"].shape == (3, 512)
    assert not found.pop("fc.weight").any() and not found.pop("fc.bias").any()
    assert all(np.array_equal(value, file[1][name]) for name, value in found.items())


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet_v2"])
def test_another_architectures_file_is_refused(file, name):
    with pytest.raises(Refusal, match=f"does not hold {name}"):
        start(name, file[0])


def test_weights_that_cannot_be_had_are_never_replaced_by_random_ones(tmp_path):
    (tmp_path / "pickle.safetensors").write_bytes(b"PK not safetensors")
    for name, source, words in (
        ("resnext29_8x64d", "pretrained", "no ImageNet weights. Set model.weights"),
        ("resnet18", tmp_path / "absent.safetensors", "model.weights: there is no file"),
        ("resnet18", tmp_path / "pickle.safetensors", "not a safetensors file"),
    ):
        with pytest.raises(Refusal, match=words):
            start(name, source)
