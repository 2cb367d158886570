import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

import jaxkd
from jaxkd import cli
from tests import support
from tests.slides.making import tissue
from tests.support import read_csv


def test_predict_gives_what_training_scored(finished, tmp_path):
    _, run = finished
    assert cli.main(["predict", str(run / "model"), str(run / "predictions.csv"), f"--out={tmp_path}"]) == 0
    for scored, predicted in zip(
        read_csv(run / "predictions.csv"), read_csv(tmp_path / "predictions.csv"), strict=True
    ):
        confidence = max(float(value) for key, value in scored.items() if key.startswith("prob_"))
        assert predicted | {"unfamiliar": ""} == scored | {
            "confidence": f"{confidence:.6f}",
            "unfamiliar": "",
            "problem": "",
        }


def test_an_unreadable_tile_is_marked_and_named_and_the_rest_are_done(finished, tiles, tmp_path, capsys):
    whole = (tiles / "fat" / "slide0_0_0.png").read_bytes()
    (tiles / "fat" / "cut.png").write_bytes(whole[:200])
    (tiles / "fat" / "empty.tif").touch()
    assert cli.main(["predict", str(finished[1]), str(tiles), f"--out={tmp_path / 'out'}"]) == 1
    assert "cut.png cannot be read" in capsys.readouterr().err
    rows = read_csv(tmp_path / "out" / "predictions.csv")
    assert [(row["predicted"], row["problem"][:12]) for row in rows[:2]] == [("", "it is cut sh"), ("", "the file is ")]
    assert [row["predicted"] for row in rows[2:]] == [row["label"] for row in rows[2:]] and len(rows) == 26


def test_a_table_is_replaced_unless_it_was_edited(finished, tmp_path):
    for _ in range(2):
        (table,) = jaxkd.predict(finished[1], finished[0], tmp_path)
    table.write_text(edited := table.read_text().replace(",fat,", ",stroma,", 1))
    with pytest.raises(jaxkd.Refusal, match="has been edited"):
        jaxkd.predict(finished[1], finished[0], tmp_path)
    assert table.read_text() == edited


def test_turns_are_the_mean_of_the_eight_poses(finished):
    model, tile = jaxkd.load(finished[1]), support.image(0, (190, 130, 180))
    tile[:12, :5] = 30
    every = model.predict([np.rot90(each, turn) for each in (tile, tile[::-1]) for turn in range(4)])
    assert np.ptp(every[:, 0]) > 1e-4
    np.testing.assert_allclose(model.predict([tile, tile.swapaxes(0, 1)], turns=True), [every.mean(0)] * 2, atol=1e-6)


def test_a_tile_of_known_scale_shows_the_model_its_own_field(finished, tmp_path):
    model, middle = dataclasses.replace(jaxkd.load(finished[1]), mpp=0.5), support.image(0, support.COLOURS["tumour"])
    path = support.save(tmp_path / "wide.png", np.pad(middle, ((20, 20), (20, 20), (0, 0)), constant_values=220))
    (row,) = read_csv(jaxkd.predict(model, path, tmp_path / "out", mpp=0.5)[0])
    assert float(row["prob_tumour"]) == pytest.approx(model.predict(middle)[0, 2], abs=1e-5)


def test_evaluate_matches_classes_by_name_and_leaves_out_what_was_learnt(finished, tiles, tmp_path, refused):
    shutil.rmtree(tiles / "fat")
    support.save(tiles / "<b>" / "new.png", support.image(0))
    results = jaxkd.evaluate(finished[1], tiles, tmp_path / "out")
    rows = read_csv(tmp_path / "out" / "predictions.csv")
    assert results["tiles"]["test"] == len(rows) == 9 and "learnt from 8" in results["notes"][0]
    assert results["accuracy"] == metrics.accuracy_score(
        *zip(*((r["label"], r["predicted"]) for r in rows), strict=True)
    )
    assert json.loads((tmp_path / "out" / "results.json").read_text())["accuracy"] == 8 / 9
    assert "&lt;b&gt;" in (tmp_path / "out" / "report.html").read_text()
    assert jaxkd.evaluate(finished[1], tiles, tmp_path / "out", include_seen=True)["tiles"]["test"] == 17
    assert "learnt from all" in refused("evaluate", finished[1], finished[0], "--out", tmp_path, r"--group-by=slide")
    assert "workdir" in refused("evaluate", finished[1], tiles, "--out", finished[1])
    assert "--stide is not an option" in refused("predict", finished[1], tiles, "--out", tmp_path, "--stide")


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "tile", "suggest", "export", "sweep"])
def test_help_has_an_example_and_loads_no_heavy_library(command):
    code = f"import sys\nfrom jaxkd import cli\ntry: cli.main(['{command}', '--help'])\nfinally: print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert f"  jaxkd {command} " in printed and not {"jax", "numpy"} & set(printed.splitlines()[-1].split())


def test_adapting_smooths_each_slides_tiles_among_themselves(textured, tmp_path):
    def predicted(slides, adapt):
        for slide, number in np.ndindex(slides, 14):
            tile = tissue(("fat", "tumour")[number % 2], 1, 1, 200 + 20 * slide + number)
            support.save(tmp_path / str(slides) / f"s{slide}__x{number:02}_y0_mpp0.5.png", tile)
        rows = read_csv(jaxkd.predict(textured, tmp_path / str(slides), tmp_path / "out", adapt=adapt)[0])[:14]
        return np.array([[float(row[f"prob_{name}"]) for name in ("fat", "tumour")] for row in rows])

    plain, alone, with_another_slide = predicted(1, False), predicted(1, True), predicted(2, True)
    np.testing.assert_allclose(alone, with_another_slide, atol=1e-5)
    assert np.abs(alone - plain).max() > 1e-4 and (np.ptp(alone, axis=0) <= np.ptp(plain, axis=0)).all()
    assert np.array_equal(alone.argmax(1), np.arange(14) % 2)
