"""What format 1 stored must always open. Never remake these files: a new format gets a new folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxkd
from jaxkd.training.logs import read_log
from tests import support

STORED = Path(__file__).with_name("format1")
EXPECTED = json.loads((STORED / "probabilities.json").read_text())
IMAGES = [support.image(9, colour) for colour in support.COLOURS.values()]


@pytest.mark.parametrize("name", ["stained_resnet", "texture"])
def test_a_model_predicts_as_it_did(name):
    np.testing.assert_allclose(jaxkd.load(STORED / name).predict(IMAGES), EXPECTED[name], atol=0.02)


def test_an_interrupted_workdir_goes_on(tiles, tmp_path):
    workdir = shutil.copytree(STORED / "interrupted", tmp_path / "run")
    before = read_log(workdir)
    jaxkd.train(jaxkd.load_config(workdir / "config.json", {"data.path": tiles}), workdir)
    assert read_log(workdir)[: len(before)] == before
    np.testing.assert_allclose(jaxkd.load(workdir).predict(IMAGES), EXPECTED["stained_resnet"], atol=0.02)
