"""What a release stored must always open. Never remake these files: a new format gets a new folder."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxkd
from jaxkd.training.logs import read_log
from tests import support
from tests.support import read_csv

STORED = Path(__file__).parent
IMAGES = [support.image(9, colour) for colour in support.COLOURS.values()]


def expected(name):
    return json.loads((STORED / name).read_text())


def assert_as_stored(found, stored):
    """In logarithms too, since near 0 and 1 probabilities hide a change."""
    np.testing.assert_allclose(found, stored, atol=1e-3)
    np.testing.assert_allclose(np.log(found), np.log(stored), atol=0.05)


@pytest.mark.parametrize("name", ["stained_resnet", "texture"])
def test_a_model_of_format_1_predicts_as_it_did(name):
    assert_as_stored(
        jaxkd.load(STORED / "format1" / name).predict(IMAGES), expected("format1/probabilities.json")[name]
    )


@pytest.mark.parametrize("folder", ["format2", "format3"])
def test_a_texture_model_with_a_class_of_glass_and_known_tiles_predicts_as_it_did(folder):
    images = [*IMAGES, support.image(9, (0, 200, 0)), np.full((24, 24, 3), 180, np.uint8)]
    verdicts, stored = jaxkd.load(STORED / folder / "texture").judge(images), expected(f"{folder}/expected.json")
    # Format 3's is int8, whose rounding may fall otherwise on another processor.
    np.testing.assert_allclose(
        verdicts.probabilities, stored["probabilities"], atol=1e-3 if folder == "format2" else 0.01
    )
    assert verdicts.unfamiliar.tolist() == stored["unfamiliar"]


@pytest.mark.parametrize("release", ["release0.2", "release0.3"])
def test_a_network_of_format_2_predicts_as_it_did(release):
    assert_as_stored(jaxkd.load(STORED / release / "network").predict(IMAGES), expected(f"{release}/network.json"))


def test_an_interrupted_workdir_of_the_first_release_goes_on(tiles, tmp_path):
    workdir = shutil.copytree(STORED / "format1" / "interrupted", tmp_path / "run")
    before = read_log(workdir)
    jaxkd.train(jaxkd.load_config(workdir / "config.json", {"data.path": tiles}), workdir)
    assert read_log(workdir)[: len(before)] == before
    # It ends with that release's weights. Only BatchNorm's statistics differ, since they are now of whole tiles.
    model, theirs = jaxkd.load(workdir, float32=True), jaxkd.load(STORED / "format1" / "stained_resnet").variables
    found = dataclasses.replace(model, variables=theirs | {"params": model.variables["params"]}).predict(IMAGES)
    assert_as_stored(found, expected("format1/probabilities.json")["stained_resnet"])


@pytest.mark.parametrize("release", ["release0.2", "release0.3"])
def test_a_run_from_a_table_goes_on_with_its_stored_split(tiles, tmp_path, release):
    """0.2.0 took no notice of the `patient` column, and 0.3.0 none of `split`."""
    paths = sorted(path.relative_to(tiles) for path in tiles.glob("*/*"))
    rows = [f"{path},{path.parent},{path.name[:6]},{'test' if path.name[5] == '0' else 'train'}" for path in paths]
    (tiles / "labels.csv").write_text("\n".join(["path,label,patient,split", *rows]))
    workdir = shutil.copytree(STORED / release / "interrupted", tmp_path / "run")
    config = support.config(tiles / "labels.csv", model__name="wider", method="finetune")
    before = [list(row.values())[1:] for row in read_csv(workdir / "split.csv")]
    assert jaxkd.train(config, workdir)["tiles"]["test"] == 12
    assert [list(row.values())[1:] for row in read_csv(workdir / "split.csv")] == before
    assert_as_stored(jaxkd.load(workdir, float32=True).predict(IMAGES), expected(f"{release}/network.json"))
    with (tiles / "labels.csv").open("a") as table:
        table.write(f"\n{support.save(tiles / 'new.png', support.image(500))},fat,slide1,train")
    with pytest.raises(jaxkd.Refusal, match="other data"):
        jaxkd.train(config, workdir, again=False)
