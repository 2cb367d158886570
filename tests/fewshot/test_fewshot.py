"""The few-label recipe end to end, on a small seeded transformer as its backbone."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import jaxkd
from jaxkd import cli
from jaxkd.data import synthetic
from jaxkd.fewshot import examples
from jaxkd.images.restaining import restained
from tests import support
from tests.reference import cases
from tests.support import read_csv


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    cases.write_weights(folder, *json.loads(str(np.load(cases.EXPECTED)["layout/timm_vit/saved"])))
    return {"texture.backbones": str(folder), "model.input_size": 24}


def train(small, tiles, workdir, **more):
    return jaxkd.train(jaxkd.load_config("fewshot", small | {"data.path": tiles} | more), workdir)


def test_every_label_trains_and_only_new_tiles_are_embedded_again(small, tiles, tmp_path, monkeypatch):
    results = train(small, tiles, tmp_path / "first")
    assert results["tiles"]["train"] == len(read_csv(tmp_path / "first" / "predictions.csv")) == 24
    assert results["folds"] == "by random tiles" and results["accuracy"] > 0.9
    embedded = support.count_embedded(monkeypatch)
    support.save(tiles / "fat" / "new.png", support.image(1000, support.COLOURS["fat"]))
    train(small, tiles, tmp_path / "second")
    assert sum(embedded) == 7  # the new tile, and its altered copies
    train(small, tiles, tmp_path / "third", **{"model.input_size": 18})
    assert sum(embedded) == 7 + 175


def test_a_class_of_one_slide_is_named_as_the_cause_of_its_score(small, tiles, tmp_path):
    for path in tiles.glob("tumour/slide[123]*"):
        path.unlink()
    results = train(small, tiles, tmp_path / "run", **{"data.group_by": r"slide\d"})
    assert results["per_class"]["tumour"]["recall"] == 0 and "Without slide0 there is no tumour" in results["notes"][-1]


def test_a_fold_sees_nothing_of_its_slides(small, tmp_path, monkeypatch):
    tiles = support.write_tiles(tmp_path / "tiles", 16)
    rows = [f"{path},{path.parent.name * (int(path.stem.split('_')[-1]) < 4)}" for path in sorted(tiles.glob("*/*"))]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    sizes, usual = [], examples.solve
    monkeypatch.setattr(examples, "solve", lambda *given: sizes.append((len(given[2]), len(given[4]))) or usual(*given))
    results = train(
        small,
        tmp_path / "labels.csv",
        tmp_path / "run",
        **{"data.group_by": r"slide\d", "texture.restaining": 10, "texture.first_stage": "keep"},
    )
    assert results["folds"] == "by slide" and sizes == [(36, 27)] * 4 + [(48, 36)]


def test_the_pool_never_holds_test_tiles_and_the_saved_model_predicts_as_scored(small, tiles, tmp_path):
    split = {"data.test_share": 0.5, "data.fraction": 0.5, "data.unlabelled": tiles}
    results = train(small, tiles, tmp_path / "run", **split)
    assert results["tiles"] == {"train": 6, "unlabelled": 6, "validation": 0, "test": 12} and not results["folds"]
    rows = read_csv(tmp_path / "run" / "predictions.csv")
    found = jaxkd.load(tmp_path / "run").predict([row["path"] for row in rows])
    np.testing.assert_allclose(found[:, 0], [float(row["prob_fat"]) for row in rows], atol=1e-4)

    student = {"model.name": "tiny", "model.weights": "random", "train.steps": 40, "train.batch_size": 8}
    results = train(small, tiles, tmp_path / "student", **split, **student, **{"train.learning_rate": 0.01})
    assert [each["architecture"] for each in results["phases"]] == ["texture", "tiny"] and results["accuracy"] > 0.9
    config = support.config(tiles, method="kd", teacher__name=tmp_path / "run", data__fraction=0.5, train__steps=2)
    assert jaxkd.train(config, tmp_path / "kd")["phases"][0]["taught_by"] == "texture"


def test_suggest_in_rounds_and_train_on_the_filled_tables(small, tiles, tmp_path, refused, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiles / "fat" / "slide0_0_0.png", tiles / "copy.png")
    flags, paths = [f"--config.{key}={value}" for key, value in small.items()], []
    for out, more in (("round1", []), ("round2", ["--labelled=round1/suggestions.csv"])):
        assert cli.main(["suggest", "tiles", "--count=6", f"--out={out}", *more, *flags]) == 0
        rows = read_csv(tmp_path / out / "suggestions.csv")
        assert [list(row.items())[1:] for row in rows] == [[("label", "")]] * 6
        assert Image.open(f"{out}/suggestions.png").width > 1200
        paths += [row["path"] for row in rows]
        filled = [f"{row['path']};{row['path'].split('/')[-2].replace('tiles', 'fat')}" for row in rows]
        (tmp_path / out / "suggestions.csv").write_text("\r\n".join(["Path;Label", *filled]), "utf-8-sig")
    assert len(set(paths)) == 12
    assert "may hold your labels" in refused("suggest", "tiles", "--count=6", "--out=round1", *flags)
    assert "only 24 tiles" in refused("suggest", "tiles", "--count=25", "--out=more", *flags)
    assert not set(jaxkd.suggest("tiles", 12, "check", ["round*/suggestions.csv"], random=True)) & set(paths)
    results = train(small, "round*/suggestions.csv", "run", **{"data.unlabelled": "tiles"})
    assert results["tiles"]["train"] == results["tiles"]["unlabelled"] == 12 and len(results["classes"]) == 3


@pytest.mark.pretrained
def test_the_default_recipe_end_to_end(tmp_path):
    keys = {"data.path": "synthetic", "data.test_share": 0.5, "data.fraction": 0.2}
    results = jaxkd.train(jaxkd.load_config("fewshot", keys), tmp_path / "run")
    assert results["accuracy"] > 0.93 and results["precision"] == "int8" and results["fragility"]["restained"] > 0.8
    assert "How fragile it is" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    model, tiles = jaxkd.load(tmp_path / "run"), synthetic.tiles()[::8]
    pixels = np.stack([restained(tile.pixels(), "abc", number) for number, tile in enumerate(tiles, 1)])
    assert np.equal(model.classify(pixels), [tile.label for tile in tiles]).mean() > 0.85
    assert np.abs(model.predict(pixels) - jaxkd.load(tmp_path / "run", float32=True).predict(pixels)).mean() < 0.01
    jaxkd.export(model, tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"tiles": pixels})
    np.testing.assert_allclose(exported, model.predict(pixels), atol=1e-4)
