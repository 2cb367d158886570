import json
import signal

import jax
import numpy as np
import pytest

import jaxkd
from jaxkd.experiment.plan import plan
from jaxkd.training import loop, step
from tests import support
from tests.reference import cases


def bilateral(tiles, **overrides):
    settings = {"method": "bilateral", "teacher__name": "wider", "model__dropout": 0.2, "views__rotation": 25}
    return support.config(tiles, **settings | {"train__steps": 6, "bilateral__phases": 4} | overrides)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_the_plan_alternates_with_settings_for_each_phase():
    phases = plan(bilateral("", teacher__step_share=0.5, phases__3__steps=9, phases__4__alpha=0.1)).phases
    assert [(each.learner, each.taught_by, each.steps, each.lesson.loss["alpha"]) for each in phases] == [
        ("teacher", None, 3, 0.95),
        ("model", "teacher", 6, 0.95),
        ("teacher", "model", 3, 0.6),
        ("model", "teacher", 9, 0.95),
        ("teacher", "model", 3, 0.1),
    ]


def test_hints_go_one_way_and_the_teachers_turns_can_be_short():
    phases = plan(bilateral("", bilateral__method="hints", bilateral__reverse_share=0.5)).phases
    expected = [("finetune", 6), ("hints", 6), ("kd", 3), ("hints", 6), ("kd", 3)]
    assert [(each.method_name, each.steps) for each in phases] == expected


def test_hints_are_learnt_alike_from_a_teacher_inside_the_step_and_outside_it(tiles, tmp_path, monkeypatch):
    def errors(name):
        config = bilateral(tiles, method="hints", train__steps=20, phases__0__steps=2)
        jaxkd.train(config, tmp_path / name)
        step.compiled_step.cache_clear()
        lines = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return [line["hint"] for line in lines if line["phase"] == 1]

    outside = errors("outside")
    monkeypatch.setattr(loop, "teaching", lambda _, teacher, *rest: (teacher and teacher.variables, lambda *_: None))
    np.testing.assert_allclose(errors("inside"), outside, rtol=0.02)
    assert outside[-1] < 0.7 * outside[0]


def test_a_texture_model_gives_no_hints(tiles, tmp_path, backbone):
    with pytest.raises(jaxkd.Refusal, match="texture has none"):
        jaxkd.train(support.config(tiles, method="hints", teacher__name="texture", **backbone), tmp_path)


def test_models_take_turns_and_the_teacher_never_changes_within_a_phase(tiles, tmp_path, monkeypatch):
    seen, usual = [], loop.compiled_step

    def watched(*recipe):
        def run(state, teacher, tiles, labels, logits, key, number, settings):
            view = recipe[0].batch(tiles, labels, key, number)[0].global_view
            entering = jax.tree.map(np.array, {"params": state.params["network"], "batch_stats": state.stats})
            outcome = usual(*recipe)(state, teacher, tiles, labels, logits, key, number, settings)
            seen.append((entering, (recipe[0].teacher, view, logits)))
            return outcome

        return run

    monkeypatch.setattr(loop, "compiled_step", watched)
    step.compiled_step.cache_clear()
    results = jaxkd.train(bilateral(tiles, phases__3__learning_rate=0.02, phases__3__temperature=4), tmp_path)

    after = [jaxkd.load(tmp_path / "phases" / str(number)).variables for number in range(5)]
    for number in range(1, 5):
        for _, (role, view, logits) in seen[6 * number : 6 * number + 6 : 5]:
            frozen = role.bound("float32", after[number - 1], train=False)
            np.testing.assert_allclose(logits, jax.jit(lambda x, frozen=frozen: frozen.whole(x)[0])(view), atol=1e-4)
    for number in range(2, 5):  # each model carries its weights on, and learns
        assert same(seen[6 * number][0], after[number - 2]) and not same(after[number], after[number - 2])
    assert step.compiled_step.cache_info().misses == 3  # alone, and each direction once
    assert same(jaxkd.load(tmp_path / "model").variables, after[3])
    assert [each["architecture"] for each in results["phases"]] == ["wider", "tiny", "wider", "tiny", "wider"]
    assert results["accuracy"] == results["phases"][3]["test"]["accuracy"]


def test_it_resumes_in_the_middle_of_every_phase(tiles, tmp_path, monkeypatch):
    jaxkd.train(bilateral(tiles), tmp_path / "whole")
    usual = loop.settings_at

    def interrupting(config, number, tiles_per_class):
        if number == 2:
            signal.raise_signal(signal.SIGINT)
        return usual(config, number, tiles_per_class)

    monkeypatch.setattr(loop, "settings_at", interrupting)
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt, match="Saved at step 3"):
            jaxkd.train(bilateral(tiles), tmp_path / "broken")
    jaxkd.train(bilateral(tiles), tmp_path / "broken")
    assert same(*(jaxkd.load(tmp_path / name / "phases" / "4").variables for name in ("whole", "broken")))


def test_it_stops_at_the_validation_target(tiles, tmp_path):
    with pytest.raises(jaxkd.Refusal, match=r"data\.validation_share"):
        jaxkd.train(bilateral(tiles, bilateral__target=0.5), tmp_path)
    results = jaxkd.train(
        bilateral(tiles, bilateral__target=0.5, data__validation_share=0.25, train__steps=30), tmp_path
    )
    assert len(results["phases"]) == 2 and results["phases"][1]["validation"]["accuracy"] >= 0.5


@pytest.mark.parametrize("method", ["kd", "hybrid"])
def test_a_saved_model_teaches_another_architecture_at_another_size(finished, tmp_path, method):
    tiles, workdir = finished
    student = {
        "model__name": "wider",
        "model__input_size": 20,
        "train__optimizer": "adamw",
        "train__learning_rate": 0.01,
    }
    config = support.config(tiles, method=method, teacher__name=workdir / "model", train__steps=80, **student)
    results = jaxkd.train(config, tmp_path)
    assert [each["taught_by"] for each in results["phases"]] == ["tiny"] and results["accuracy"] > 0.9


def test_a_transformer_trains_and_teaches(tiles, tmp_path):
    cases.write_weights(tmp_path, *json.loads(str(np.load(cases.EXPECTED)["layout/timm_vit/saved"])))
    teacher = {"teacher__name": "vit", "teacher__weights": tmp_path, "phases__0__learning_rate": 0.03}
    results = jaxkd.train(support.config(tiles, method="kd", **teacher), tmp_path / "run")
    assert results["phases"][0]["test"]["accuracy"] > 0.9
    with pytest.raises(jaxkd.Refusal, match="convolutional networks only"):
        jaxkd.train(support.config(tiles, method="hybrid", **teacher), tmp_path / "hybrid")


def test_the_papers_config_runs_through_all_phases(tiles, tmp_path):
    small = {"model.name": "tiny", "model.weights": "random", "teacher.name": "wider", "model.input_size": 24}
    config = jaxkd.load_config("bach_paper", small | {"data.path": tiles, "train.steps": 2})
    assert [each["role"] for each in jaxkd.train(config, tmp_path)["phases"]] == ["teacher", "model"] * 2


def test_a_saved_teacher_must_know_the_classes(finished, tmp_path):
    tiles = support.write_tiles(tmp_path / "tiles", names=["fat", "stroma", "mucus"])
    with pytest.raises(jaxkd.Refusal, match="differ in the classes mucus, tumour"):
        jaxkd.train(support.config(tiles, method="kd", teacher__name=finished[1] / "model"), tmp_path / "run")


def test_what_a_saved_teacher_learnt_from_is_never_scored(finished, tmp_path):
    tiles, workdir = finished
    taught = {"method": "kd", "teacher__name": workdir / "model", "seed": 1}
    jaxkd.train(support.config(tiles, **taught), tmp_path / "run")
    learnt = {row["path"] for row in support.read_csv(workdir / "split.csv") if row["split"] == "train"}
    scored = {row["path"] for row in support.read_csv(tmp_path / "run" / "predictions.csv")}
    assert scored and not scored & learnt
    (tmp_path / "test.txt").write_text(min(learnt))
    with pytest.raises(jaxkd.Refusal, match="learnt from 1 of this run's"):
        jaxkd.train(support.config(tiles, data__test_list=tmp_path / "test.txt", **taught), tmp_path / "listed")
