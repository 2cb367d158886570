"""Held-out slides, blank glass, unfamiliar tiles and adapting."""

import dataclasses
import shutil

import numpy as np
import pytest

import jaxkd
from jaxkd.classifier.adapting import adapted
from tests import support
from tests.support import read_csv


def glass(seed, lamp=(240, 240, 240)):
    return np.clip(np.random.default_rng(seed).normal(lamp, 1.5, (24, 24, 3)), 0, 255).astype(np.uint8)


def test_each_slide_is_scored_by_a_run_that_never_saw_it(tiles, tmp_path):
    for number in (1, 2, 3):
        for path in (tiles / "tumour").glob(f"slide{number}_*"):
            path.unlink()
    config = support.config(tiles, data__group_by=r"slide\d", data__folds=-1, data__train_count=12, train__steps=20)
    results = jaxkd.train(config, tmp_path / "run")
    for fold in range(4):
        split = read_csv(tmp_path / "run" / "folds" / str(fold) / "split.csv")
        trained, tested = ([row["group"] for row in split if row["split"] == side] for side in ("train", "test"))
        assert len(trained) == 12 and len(set(tested)) == 1 and tested[0] not in trained
    rows = read_csv(tmp_path / "run" / "predictions.csv")
    assert len({row["path"] for row in rows}) == len(rows) == 18
    assert (results["folds"], results["interval_over"]) == ("by slide", "groups")
    assert results["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows])
    assert (
        results["per_group"]["slide0"]["tumour"] == [0, 2]
        and "Without slide0 there is no tumour" in results["notes"][-1]
    )
    assert "By slide" in (tmp_path / "run" / "report.html").read_text()
    (tmp_path / "run" / "results.json").unlink()
    config.data.path = str(shutil.move(tiles, tmp_path / "moved"))
    assert jaxkd.train(config, tmp_path / "run")["per_group"] == results["per_group"]

    support.save(tmp_path / "new" / "fat" / "slide1.png", support.image(77, support.COLOURS["fat"]))
    given = tmp_path / "run", tmp_path / "new", tmp_path / "scored"  # the model knows how to find a slide's name
    with pytest.raises(jaxkd.Refusal, match="or their slides"):
        jaxkd.evaluate(*given)
    scored = jaxkd.evaluate(*given, include_seen=True, adapt=True)
    assert "flatters it" in scored["notes"][0] and scored["adapted"]["accuracy"] == scored["accuracy"]
    with pytest.raises(jaxkd.Refusal, match="needs two or more"):
        jaxkd.train(support.config(tmp_path / "moved", data__folds=-1), tmp_path / "ungrouped")


def test_glass_under_another_lamp_is_never_tissue_and_strange_tiles_are_flagged(finished, tmp_path):
    odd = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8) * np.uint8([0, 1, 0])
    for name, pixels in {
        "a": glass(0, (200, 195, 205)),
        "b": odd,
        "c": support.image(5, support.COLOURS["stroma"]),
    }.items():
        support.save(tmp_path / "new" / f"{name}.png", pixels)
    model = jaxkd.load(finished[1])
    blank, strange, usual = read_csv(jaxkd.predict(model, tmp_path / "new", tmp_path / "out")[0])
    assert (blank["predicted"], strange["unfamiliar"], usual["unfamiliar"], usual["predicted"]) == (
        "glass",
        "1",
        "0",
        "stroma",
    )
    images = [row["path"] for row in (blank, strange, usual)]
    assert model.classify(images)[::2] == ["glass", "stroma"] and model.judge(images).unfamiliar[1:].tolist() == [1, 0]
    with_class = dataclasses.replace(model, glass=2)
    assert with_class.predict([glass(0), usual["path"]]).argmax(1).tolist() == [2, 1]
    jaxkd.export(with_class, tmp_path / "model.onnx")  # which checks a blank tile


def test_shared_glass_does_not_make_a_new_slide_a_known_one(tiles, tmp_path):
    white = np.full((24, 24, 3), 255, np.uint8)
    support.save(tiles / "fat" / "slide0_white.png", white)
    jaxkd.train(support.config(tiles, data__group_by=r"slide\d", data__test_share=0, train__steps=1), tmp_path / "run")
    support.save(tmp_path / "new" / "fat" / "slide7_white.png", white)
    support.save(tmp_path / "new" / "fat" / "slide7_a.png", support.image(77))
    given = tmp_path / "run", tmp_path / "new", tmp_path / "scored"
    results = jaxkd.evaluate(*given, group_by=r"slide(\d)")
    assert results["tiles"]["test"] == 1 and "1 group(s) whose names no training tile had" in results["notes"][-1]
    support.save(tmp_path / "new" / "fat" / "unnamed.png", support.image(78))
    assert "not known whether" in jaxkd.evaluate(*given)["notes"][-1]


def test_adapting_mends_a_lone_mistake_and_leaves_other_tissue_alone():
    sketches = np.eye(8)[np.repeat([0, 1], 6)] + np.random.default_rng(0).normal(0, 0.05, (12, 8))
    probabilities = np.repeat([[0.4, 0.6], [0.9, 0.1], [0.2, 0.8]], [1, 5, 6], 0)
    found = adapted(probabilities, sketches)
    assert found[0, 0] > 0.7 and np.allclose(found[6:], probabilities[6:]) and np.allclose(found.sum(1), 1)
