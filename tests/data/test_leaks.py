import numpy as np
import pytest

import jaxkd
from jaxkd.fewshot import examples
from tests import support


@pytest.mark.parametrize("pool_is_in_the_table", [False, True])
def test_no_fold_learns_from_the_pool_of_its_patient(backbone, tmp_path, monkeypatch, pool_is_in_the_table):
    rows = []
    for patient, label, number in np.ndindex(3, 2, 3):
        name = f"{'pool' if number else 'tiles'}/scan{patient}__x{number}_y{label}_mpp0.5.png"
        support.save(tmp_path / name, support.image([patient, label, number], list(support.COLOURS.values())[label]))
        rows += [f"{name},,"] * pool_is_in_the_table if number else [f"{name},class{label},P{patient}"]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient", *rows]))
    scans, usual = [], examples.Examples.head

    def head(self, usable, strength):
        names = np.array([self.dataset.store.tiles[row].name.split("/")[-1][:5] for row in self.tiles])
        scans.append([set(names[usable & kind]) for kind in (self.labels >= 0, self.labels < 0)])
        return usual(self, usable, strength)

    monkeypatch.setattr(examples.Examples, "head", head)
    keys = {"data.path": tmp_path / "labels.csv", "data.unlabelled": "" if pool_is_in_the_table else tmp_path / "pool"}
    jaxkd.train(
        jaxkd.load_config("fewshot", backbone | keys | {"texture.restaining": 10, "texture.first_stage": "keep"}),
        tmp_path / "run",
    )
    assert [len(labelled) for labelled, _ in scans[:4]] == [2, 2, 2, 3]
    assert all(labelled == pooled for labelled, pooled in scans)


def test_train_and_evaluate_leave_out_the_same_shared_slides_and_a_student_knows_its_teachers(tiles, tmp_path):
    for slide, label in np.ndindex(3, 2):
        name, colour = list(support.COLOURS.items())[label]
        support.save(tmp_path / "test" / name / f"slide{3 * slide}_new.png", support.image([slide, label, 9], colour))
    keys = {"data__group_by": r"slide\d", "data__test_path": tmp_path / "test", "train__steps": 2}
    trained = jaxkd.train(support.config(tiles, **keys), tmp_path / "teacher")
    assert (
        trained["tiles"]["test"]
        == jaxkd.evaluate(tmp_path / "teacher", tmp_path / "test", tmp_path / "a")["tiles"]["test"]
        == 2
    )

    for place, (name, colour) in enumerate(support.COLOURS.items()):
        support.save(tmp_path / "other" / name / "case1.png", support.image([place, 99], colour))
    keys = {"method": "kd", "teacher__name": tmp_path / "teacher", "data__test_share": 0, "train__steps": 2}
    jaxkd.train(support.config(tmp_path / "other", **keys), tmp_path / "student")
    assert jaxkd.evaluate(tmp_path / "student", tmp_path / "test", tmp_path / "b")["tiles"]["test"] == 2


def test_a_test_set_of_training_slides_alone_is_refused(tiles, tmp_path):
    support.save(tmp_path / "test" / "fat" / "slide1_new.png", support.image(77))
    with pytest.raises(jaxkd.Refusal, match="Test on other slides"):
        support.dataset(tiles, data__group_by=r"slide\d", data__test_path=tmp_path / "test")


@pytest.mark.parametrize(
    ("pooled", "keys"), [("S{}_u.png", {"data__group_by": r"(S\d)_"}), ("S{}__x0_y0_mpp0.5.png", {})]
)
def test_patients_stay_whole_however_their_slides_are_named(tmp_path, pooled, keys):
    rows = []
    for slide, label in np.ndindex(6, 2):
        support.save(tmp_path / f"S{slide}_{label}.png", support.image([slide, label]))
        support.save(tmp_path / "pool" / pooled.format(slide), support.image([slide, 9]))
        rows.append(f"S{slide}_{label}.png,class{label},P{slide // 2},S{slide}.svs")
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient,slide", *rows]))
    data = support.dataset(tmp_path / "labels.csv", pool_size=9, data__unlabelled=tmp_path / "pool", **keys)
    trained, tested, pool = (
        {int(tile.name[1]) // 2 for tile in data.tiles(side)} for side in ("train", "test", "unlabelled")
    )
    assert trained == pool and tested and trained.isdisjoint(tested)
