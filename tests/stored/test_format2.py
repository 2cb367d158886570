"""What format 2 stored must always open. Never remake these files: a new format gets a new folder."""

import json
from pathlib import Path

import numpy as np

import jaxkd
from tests import support

STORED = Path(__file__).with_name("format2")


def test_a_model_with_two_poses_a_class_of_glass_and_known_tiles_predicts_as_it_did():
    images = [support.image(9, colour) for colour in (*support.COLOURS.values(), (0, 200, 0))]
    verdicts = jaxkd.load(STORED / "texture").over(np.asarray, [*images, np.full((24, 24, 3), 180, np.uint8)])
    expected = json.loads((STORED / "expected.json").read_text())
    np.testing.assert_allclose(verdicts.probabilities, expected["probabilities"], atol=0.02)
    assert verdicts.unfamiliar.tolist() == expected["unfamiliar"]
