"""A tile has one answer, whichever way it is asked for."""

import numpy as np
import pytest
from PIL import Image

import jaxkd
from jaxkd.data.sources import find_tiles
from jaxkd.data.store import Store
from jaxkd.images.scale import Scale
from jaxkd.images.views import Views
from jaxkd.training.step import Role
from tests import support
from tests.slides.making import fat, tissue
from tests.support import read_csv


def test_flat_fat_has_one_answer_and_one_score(textured, backbone, tmp_path):
    for number, tile in enumerate(fat(384, 260).reshape(4, 96, 4, 96, 3).swapaxes(1, 2).reshape(-1, 96, 96, 3)):
        support.save(tmp_path / "test" / "fat" / f"{number:02}.png", tile)
    keys = {"data.path": textured.with_name("tiles"), "data.test_path": tmp_path / "test", "data.mpp": 0.5}
    trained = jaxkd.train(jaxkd.load_config("fewshot", backbone | keys), run := tmp_path / "run")
    evaluated = jaxkd.evaluate(run, tmp_path / "test", tmp_path / "scored")
    jaxkd.predict(run, tmp_path / "test", tmp_path / "predicted")
    answers = jaxkd.load(run).classify(sorted((tmp_path / "test" / "fat").iterdir()))
    for folder in ("run", "scored", "predicted"):
        assert [row["predicted"] for row in read_csv(tmp_path / folder / "predictions.csv")] == answers
    assert "glass" in answers and trained["accuracy"] == evaluated["accuracy"] == answers.count("fat") / 16


@pytest.mark.parametrize(("side", "factor"), [(192, 0.5), (48, 2), (192, 1)])
def test_a_tile_of_another_scale_is_brought_to_the_models_by_one_rule(textured, backbone, tmp_path, side, factor):
    field = Image.fromarray(tissue("tumour", 2, 2)[:side, :side]).resize((round(side * factor),) * 2)
    path = support.save(tmp_path / "test" / "tumour" / f"s__x0_y0_mpp{0.5 / factor}.png", np.asarray(field))
    keys = {"data.path": textured.with_name("tiles"), "data.test_path": tmp_path / "test", "data.mpp": 0.5}
    jaxkd.train(jaxkd.load_config("fewshot", backbone | keys), tmp_path / "run")
    model = jaxkd.load(tmp_path / "run")
    tables = tmp_path / "run" / "predictions.csv", jaxkd.predict(model, path, tmp_path / "out")[0]
    as_teacher = model.judge_stored(
        Store(find_tiles(path), Scale(field.size, 0.5 / factor, field.size), 1e9), np.arange(1)
    )
    found = [model.predict(field, mpp=0.5 / factor)[0, 2], as_teacher.probabilities[0, 2]]
    found += [float(read_csv(table)[0]["prob_tumour"]) for table in tables]
    assert found == pytest.approx([model.predict(path)[0, 2]] * 4, abs=1e-5)
    assert model.predict(field)[0, 2] != pytest.approx(found[0], abs=1e-4)


def test_a_teacher_in_the_step_sees_its_own_field(textured):
    model, wide = jaxkd.load(textured, float32=True), tissue("tumour", 2, 2)
    frozen = Role.of(model, Scale((192, 192), 0.5, (192, 192)), Views(**jaxkd.config.defaults().views)).bound(
        "float32", model.variables, train=False
    )
    assert frozen.field == (0.5, 0.5)
    seen = np.asarray(frozen.whole_inputs(wide[None]))[0]
    np.testing.assert_allclose(seen, model.scale.bring(wide, 0.5), atol=0.51)
