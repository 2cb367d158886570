import re
import shutil

import numpy as np
import pytest

import jaxkd
from jaxkd.experiment import workdir as folders
from jaxkd.prediction.class_maps import parse_pairs
from tests import support


def other_tiles(folder, names, count=3):
    for name, colour in zip(names, [*support.COLOURS.values()] * 2, strict=False):
        for number in range(count):
            support.save(folder / name / f"s{number % 2}__x{number}_y7_mpp0.5.png", support.image([9, number], colour))
    return folder


def test_another_sets_classes_are_renamed_joined_or_left_out(finished, tmp_path, refused):
    tiles, model = other_tiles(tmp_path / "theirs", ["ADI", "STR", "TUM", "MUS"]), jaxkd.load(finished[1])
    pairs = parse_pairs(["ADI=fat", "ADI = stroma", "STR=stroma", "TUM=tumour", "MUS="])
    results = jaxkd.evaluate(model, tiles, tmp_path / "out", classes=pairs)
    assert results["confusion"] == {"classes": ["fat+stroma", "tumour"], "counts": [[6, 0], [0, 3]]}
    rows = support.read_csv(tmp_path / "out" / "predictions.csv")
    joined = model.predict([row["path"] for row in rows])[:, :2].sum(1)
    np.testing.assert_allclose([float(row["prob_fat+stroma"]) for row in rows], joined, atol=1e-5)
    command = "evaluate", finished[1], tiles, f"--out={tmp_path / 'out'}"
    assert "--class=THEIRS=OURS" in refused(*command)
    assert "Did you mean tumour" in refused(*command, "--class=TUM=tumor")


def test_the_gallery_reaches_every_mistake_with_its_file_group_and_place(finished, tmp_path):
    jaxkd.evaluate(finished[1], other_tiles(tmp_path / "theirs", ["tumour", "fat"], 20), tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert len(set(re.findall(r'title=".*?">(.*?png)</small>', page))) == 40 == page.count('<img loading="lazy"')
    assert page.count("<br>s1<br>x 19, y 7") == 2


def test_the_model_card_has_counts_and_no_path_or_slide(textured):
    card, results = (textured / "model" / "MODEL_CARD.md").read_text(), jaxkd.train(textured / "config.json", textured)
    assert "| fat | 10 |" in card and "96×96 px at 0.5 µm/px" in card and "under their own licence" in card
    assert f"Accuracy is {results['accuracy']:.2%}" in card and "cross-validated by random tiles" in card
    assert textured.parent.name not in card and "/backbone" not in card


def test_setting_a_run_aside_is_finished_after_a_crash(finished, tmp_path, monkeypatch):
    shutil.copytree(finished[1], tmp_path / "run")
    config, usual = support.config(support.write_tiles(tmp_path / "tiles", 9)), folders.guard.move
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folders.guard, "move", lambda old, new: 1 / (old.name != "model") and usual(old, new))
        jaxkd.train(config, tmp_path / "run")
    assert sum(jaxkd.train(config, tmp_path / "run")["tiles"].values()) == 27
    assert jaxkd.load(tmp_path / "run" / "earlier" / "1").digest == jaxkd.load(finished[1]).digest
