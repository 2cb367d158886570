import json
import re
import shutil

import filelock
import numpy as np
import pytest
from PIL import Image

import jaxkd
from jaxkd import cli
from tests import support
from tests.support import CONFIG, read_csv


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def probabilities(rows):
    return np.array([[float(cell) for key, cell in row.items() if key.startswith("prob_")] for row in rows])


def test_a_run_learns_and_scores_each_test_tile_once(finished):
    _, workdir = finished
    results, rows = json.loads((workdir / "results.json").read_text()), read_csv(workdir / "predictions.csv")
    assert list(rows[0]) == ["path", "label", "predicted", "prob_fat", "prob_stroma", "prob_tumour"]
    assert [row["path"] for row in rows] == [
        row["path"] for row in read_csv(workdir / "split.csv") if row["split"] == "test"
    ]
    assert results["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows]) > 0.9
    assert b"distill" in next((workdir / "tensorboard").rglob("*tfevents*")).read_bytes()


def test_the_saved_model_gives_the_runs_predictions_from_any_kind_of_image(finished):
    rows, model = read_csv(finished[1] / "predictions.csv"), jaxkd.load(finished[1] / "model")
    paths = [row["path"] for row in rows]
    arrays = np.stack([np.array(Image.open(path)) for path in paths])
    for images in (paths, arrays, map(Image.fromarray, arrays)):
        np.testing.assert_allclose(model.predict(images), probabilities(rows), atol=1e-6)
    np.testing.assert_allclose(model.predict(arrays[3]), probabilities(rows[3:4]), atol=1e-6)
    assert model.predict([]).shape == (0, 3)
    with pytest.raises(jaxkd.Refusal, match="Give uint8"):
        model.predict(arrays / 255)


def test_neither_the_test_tiles_nor_streaming_changes_the_weights(finished, tmp_path):
    tiles, workdir = finished
    shutil.copytree(tiles, tmp_path / "tiles")
    for number, row in enumerate(read_csv(workdir / "predictions.csv")):
        support.save(tmp_path / row["path"].removeprefix(f"{tiles.parent}/"), support.image(number + 100))
    jaxkd.train(support.config(tmp_path / "tiles", data__resident_gb=0), tmp_path / "run")
    weights = "model/model.safetensors"
    assert (tmp_path / "run" / weights).read_bytes() == (workdir / weights).read_bytes()


def test_class_names_stay_text_with_a_relative_workdir_and_fewer_tiles_than_a_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_tiles(tmp_path / "tiles", 3, names=["<b>", "=1+1", "間質 $x"])
    assert cli.main(["train", CONFIG, "--config.data.path=tiles", "--workdir=out/run"]) == 0
    page = (tmp_path / "out/run/report.html").read_text(encoding="utf-8")
    assert "<th>&lt;b&gt;" in page and "<th><b>" not in page and "間質 $x" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert {row["label"] for row in read_csv(tmp_path / "out/run/predictions.csv")} == {"<b>", "'=1+1", "間質 $x"}
    assert jaxkd.load("out/run").classes == ("<b>", "=1+1", "間質 $x")
    assert cli.main(["train", "--config=out/run/config.json", "--workdir=out/run"]) == 0


def test_a_run_with_no_test_tiles_gives_a_model_and_no_score(tiles, tmp_path):
    assert jaxkd.train(support.config(tiles, data__test_share=0), tmp_path / "run")["accuracy"] is None
    assert "no score" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


def test_a_workdir_keeps_its_run(finished, refused, tmp_path):
    tiles, workdir = (shutil.copytree(finished[0], tmp_path / "moved"), shutil.copytree(finished[1], tmp_path / "run"))
    before, command = (snapshot(workdir), ["train", CONFIG, f"--config.data.path={tiles}", f"--workdir={workdir}"])
    assert cli.main(command) == 0
    assert "train.steps was 30 and is 31" in refused(*command, "--config.train.steps=31")
    with filelock.FileLock(workdir / ".lock"):
        assert "Another run is using" in refused(*command)
    support.save(tiles / "fat" / "slide0_0_0.png", support.image(500))
    with pytest.raises(jaxkd.Refusal, match=r"other data.*slide0_0_0\.png"):
        jaxkd.train(support.config(tiles), workdir, again=False)
    assert snapshot(workdir) == before
    (workdir / "results.json").unlink()
    assert re.search("other data.*slide0_0_0.png", refused(*command))


def test_a_users_own_folder_is_not_overwritten(refused, tmp_path):
    (tmp_path / "results.json").write_text("mine")
    assert "not a jaxkd run" in refused("train", CONFIG, f"--workdir={tmp_path}")
    assert snapshot(tmp_path) == {tmp_path / "results.json": b"mine"}


def test_a_model_from_a_later_release_or_a_damaged_one_is_refused(finished, tmp_path):
    folder = shutil.copytree(finished[1] / "model", tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(jaxkd.Refusal, match="damaged"):
        jaxkd.load(folder)
    (folder / "model.json").write_text('{"format": 99}')
    with pytest.raises(jaxkd.Refusal, match="Upgrade jaxkd"):
        jaxkd.load(folder)


def test_the_stain_step_is_stored_and_applied_in_prediction(tmp_path):
    tiles = support.write_tiles(tmp_path / "tiles", size=(48, 64))
    jaxkd.train(support.config(tiles, data__stain="vahadane", train__dtype="bfloat16"), tmp_path / "run")
    model, rows = jaxkd.load(tmp_path / "run"), read_csv(tmp_path / "run" / "predictions.csv")
    assert model.preprocessing.stain.method == "vahadane" and model.preprocessing.input_size == (12, 16)
    np.testing.assert_allclose(model.predict([row["path"] for row in rows]), probabilities(rows), atol=1e-6)
    assert "Stain normalised" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
