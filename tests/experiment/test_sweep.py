import numpy as np
import pytest
from scipy import stats

import jaxkd
from jaxkd import cli
from jaxkd.evaluation.metrics import mean_interval
from jaxkd.experiment import run as experiment
from jaxkd.experiment.plan import plan
from jaxkd.experiment.sweeps.cells import cells_of
from jaxkd.experiment.sweeps.published import PUBLISHED, beside
from jaxkd.experiment.sweeps.summary import summarise
from jaxkd.support.files import write_json
from jaxkd.support.tables import write_table
from jaxkd.training import step
from tests import support
from tests.support import read_csv


def test_a_sweep_resumes_shows_failures_pairs_its_cells_and_compiles_once_a_method(tiles, tmp_path, monkeypatch):
    grid = {"sweep__methods": "finetune,sampling", "sweep__fractions": (0.5, 1), "sweep__seeds": (1, 2)}
    config, started, faults = support.config(tiles, train__steps=3, **grid), [], {3: ValueError, 5: KeyboardInterrupt}

    def train(own, folder, usual=experiment.train, **given):
        if (folder / "results.json").exists():
            return usual(own, folder, **given)
        started.append(folder.name)
        if len(started) in faults:
            raise faults[len(started)]("<oops>")
        return usual(own, folder)

    monkeypatch.setattr(experiment, "train", train)
    step.compiled_step.cache_clear()
    with pytest.raises(KeyboardInterrupt):
        jaxkd.sweep(config, tmp_path)
    assert "(1 failed) | not run |" in (tmp_path / "table.md").read_text()
    assert "ValueError(&#39;&lt;oops&gt;" in (tmp_path / "sweep.html").read_text()
    jaxkd.sweep(config, tmp_path, (1, 2))
    assert started[5:] == ["finetune-50-2", "finetune-100-1", "finetune-100-2"]
    rows = jaxkd.sweep(config, tmp_path)
    assert started[8:] == ["sampling-100-1", "sampling-100-2"] and step.compiled_step.cache_info().misses == 2

    def right(name):
        return np.mean(
            [row["label"] == row["predicted"] for row in read_csv(tmp_path / "cells" / name / "predictions.csv")]
        )

    scores = [[100 * right(f"{method}-50-{seed}") for seed in (1, 2)] for method in ("finetune", "sampling")]
    assert [row["accuracy"] for row in rows[:2]] == pytest.approx(np.mean(scores, 1), abs=0.01)
    assert (
        len({(tmp_path / "cells" / f"{each}-50-2" / "split.csv").read_text() for each in ("finetune", "sampling")}) == 1
    )
    assert r"Accuracy, \% & 50\% (6 labels) & 100\% (12 labels) \\" in (tmp_path / "table.tex").read_text()
    with pytest.raises(jaxkd.Refusal, match="another config"):
        jaxkd.sweep(support.config(tiles, train__steps=4, **grid), tmp_path)
    (tiles / "fat" / "slide0_0_0.png").rename(tiles / "tumour" / "relabelled.png")
    with pytest.raises(jaxkd.Refusal, match="other data"):
        jaxkd.sweep(config, tmp_path)
    assert "failed" not in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize("name", ["kather16", "kather19", "bach", "bach_paper"])
def test_shipped_sweeps_cover_the_published_tables(name, tmp_path):
    config = jaxkd.load_config(name, {"sweep.seeds": 1})
    cells = {(cell.method, cell.percent): cell.config for cell in cells_of(config, tmp_path)}
    assert set(cells) == {(method, each) for method, row in PUBLISHED[config.sweep.published].items() for each in row}
    if reverse := cells.get(("reverse_kd", "100")):
        learners = [(reverse[phase.learner].name[:7], phase.steps) for phase in plan(reverse).phases]
        assert learners == [
            ("mobilen", config.train.steps),
            ("resnext", config.train.steps * config.teacher.step_share),
        ]


def test_a_swapped_teacher_has_the_models_settings_and_stores_only_those_that_differ(tmp_path):
    def reverse(name):
        return cells_of(jaxkd.load_config(name, {"sweep.methods": "reverse_kd"}), tmp_path)[0].config

    assert list(reverse("bach_paper").phases["0"]) == ["steps"]  # as every release stored it, so that it resumes
    first, second = (each.schedule for each in plan(reverse("bach")).lessons)
    assert (first.learning_rate, first.frozen_stages, first.fixed_statistics) == (5e-4, 1, False)
    assert (second.learning_rate, second.frozen_stages, second.fixed_statistics) == (pytest.approx(3e-4), 2, True)


def test_lists_are_filled_in_and_mistakes_are_refused_before_any_run(tmp_path, refused):
    lists = {"data.train_list": "{seed}/train_{percent}.txt", "sweep.methods": "scratch"}
    cell = cells_of(jaxkd.load_config("kather16", lists), tmp_path)[4]
    assert (cell.config.data.train_list, cell.config.model.weights) == ("2/train_3.txt", "random")
    command = "sweep", "--config=kather16", f"--workdir={tmp_path}"
    assert "Did you mean sampling" in refused(*command, "--config.sweep.methods=sampeling")
    assert "{percent}" in refused(*command, "--config.data.train_list=a.txt")
    assert cli.main([*command, "--part=0/1", "--config.sweep.fractions=0.1"]) == 0
    assert "| kdctcnet | not run |\n| kdctcnet, published | 91.58 |" in (tmp_path / "table.md").read_text()


def test_a_sweep_needs_test_tiles_and_gives_the_pool_to_methods_that_can_use_it(tmp_path):
    mixed = {"model.name": "resnet18", "sweep.methods": "finetune,texture", "data.unlabelled": "pool"}
    with pytest.raises(jaxkd.Refusal, match="same test tiles"):
        cells_of(jaxkd.load_config("fewshot", mixed), tmp_path)
    cells = cells_of(jaxkd.load_config("fewshot", mixed | {"data.test_share": 0.3}), tmp_path)
    assert [cell.config.data.unlabelled for cell in cells] == ["", "pool"]


def test_published_figures_stand_only_beside_the_papers_data_and_protocol():
    photos, config = ["Benign", "InSitu", "Invasive", "Normal"], jaxkd.load_config("bach")
    theirs = {"classes": photos, "tiles": {"train": 280, "test": 120}}
    assert beside(config, [("100", theirs)]) == PUBLISHED["bach"] and not beside(config, [("50", theirs)])
    for other in {"classes": list("abcu")}, {"tiles": {"train": 28, "test": 12}}:
        assert not beside(config, [("100", theirs | other)])
    assert not beside(jaxkd.load_config("bach", {"data.folds": 5}), [("100", theirs)])


def test_fractions_that_come_to_the_same_tiles_are_run_once(tiles, tmp_path):
    rows = jaxkd.sweep(support.config(tiles, train__steps=2, sweep__fractions=(0.01, 0.05, 0.5)), tmp_path)
    assert [row["labels"] for row in rows] == [3, 3, 6] and rows[0]["accuracy"] == rows[1]["accuracy"]
    assert len(list(tmp_path.glob("cells/*/model"))) == 2


def test_differences_are_paired_tile_by_tile_and_seed_by_seed(tmp_path):
    config = jaxkd.load_config("demo", {"sweep.methods": "finetune,kdctcnet", "sweep.seeds": (1, 2, 3)})
    random, right = np.random.default_rng(0), {}
    for cell in cells_of(config, tmp_path):
        own = right[cell.method, cell.seed] = random.random(40) < (0.6 if cell.method == "finetune" else 0.8)
        order = random.permutation(40).tolist()
        write_table(cell.folder / "split.csv", ["path", "group", "pixels"], ([row, "", row] for row in order))
        rows = ([row, "a", "a" if own[row] else "b"] for row in order)
        write_table(cell.folder / "predictions.csv", ["path", "label", "predicted"], rows)
        confusion = {"classes": ["a", "b"], "counts": [[int(own.sum()), int((~own).sum())], [0, 0]]}
        told = {"accuracy": own.mean(), "classes": ["a", "b"], "tiles": {"train": 8}, "notes": ["<shared slides>"]}
        write_json(cell.folder / "results.json", told | {"confusion": confusion})
    summarise(config, cells_of(config, tmp_path), tmp_path)
    (row,) = read_csv(tmp_path / "differences.csv")
    gains = 100 * np.array([right["kdctcnet", seed] * 1.0 - right["finetune", seed] for seed in (1, 2, 3)])
    ends = [end for axis in (0, 1) for end in stats.ttest_1samp(gains.mean(axis), 0).confidence_interval()]
    found = [float(row[key]) for key in ("difference", "low", "high", "seeds_low", "seeds_high")]
    assert found == pytest.approx([gains.mean(), *ends], abs=0.01)
    page = (tmp_path / "sweep.html").read_text()
    assert page.count("&lt;shared slides&gt;") == 1 and "Every seed is scored on the same tiles" in page


def test_the_interval_of_a_mean_is_students_and_copies_do_not_narrow_it():
    values = np.random.default_rng(0).normal(size=9)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(expected)
    assert mean_interval(values.repeat(5), np.arange(9).repeat(5)) == pytest.approx(expected)
