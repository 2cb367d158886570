import os

import jax
import pytest
import safetensors.numpy
from hypothesis import settings

from jaxkd import cli, load_config, train
from jaxkd.data import synthetic
from jaxkd.models import registry
from tests import support
from tests.reference import porting

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# Most of the tests' time is compiling. This spares LLVM's passes, and keeps XLA's own.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for the processes that they start


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["JAXKD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def tiles(tmp_path):
    return support.write_tiles(tmp_path / "tiles")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished run, for tests that only read it: its tiles and its workdir."""
    folder = tmp_path_factory.mktemp("finished")
    tiles = support.write_tiles(folder / "tiles")
    train(support.config(tiles), folder / "run")
    return tiles, folder / "run"


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail with one line, and gives that line."""

    def run(*arguments):
        capsys.readouterr()
        assert cli.main([str(each) for each in arguments]) == 1
        error = capsys.readouterr().err
        assert "Traceback" not in error
        assert error.splitlines()[-1].startswith("jaxkd: error: ")
        return error.splitlines()[-1]

    return run


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The keys of a texture model on a small seeded ResNet, which is quick and needs no download."""
    folder = tmp_path_factory.mktemp("backbone")
    network = registry.build("resnet", 2, depths=(1, 1, 3, 1), bottleneck=True, group_width=8)
    safetensors.numpy.save_file(porting.seeded_tensors(network), folder / "model.safetensors")
    return {"texture.backbones": str(folder), "model.input_size": 48}


@pytest.fixture(scope="session")
def textured(backbone, tmp_path_factory):
    """The folder of a `fewshot` model of the demo's textures, as tiles of 96 px at 0.5 µm/px."""
    folder = tmp_path_factory.mktemp("textured")
    for kind in ("fat", "stroma", "tumour"):
        for number in range(10):
            support.save(
                folder / "tiles" / kind / f"{number}.png", synthetic.texture(f"synthetic_{kind}", 100 + number)
            )
    train(load_config("fewshot", backbone | {"data.path": folder / "tiles", "data.mpp": 0.5}), folder / "run")
    return folder / "run"
