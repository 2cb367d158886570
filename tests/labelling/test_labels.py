import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

import jaxkd
from jaxkd.fewshot.head import RIDGE, solve
from jaxkd.fewshot.interim import Interim, Scored
from jaxkd.labelling.fields import SlideField
from jaxkd.labelling.labels import Labels
from jaxkd.labelling.project import Project
from jaxkd.slides.formats import Box
from jaxkd.slides.reading import Slide
from tests import support
from tests.slides import making


def opened(tiles, out, **given):
    out.mkdir(exist_ok=True)
    return Labels(Project.opened(tiles, out, jaxkd.load_config("fewshot"), **given))


STEPS = st.tuples(st.sampled_from(["put", "erase", "rename", "merge", "remove"]), st.integers(0, 5), st.integers(0, 5))


@given(st.lists(STEPS, max_size=8))
def test_any_changes_are_on_disk_and_can_be_undone_in_turn(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("labels")
    labels = opened(tiles := support.write_tiles(folder / "tiles", 2), folder / "out")
    for name in "=a", "b, c", "測試", "train", "test":
        labels.set_class(None, name)
    history = []
    for number, (kind, first, second) in enumerate(steps):
        names, tile, before = list(labels.book.colours) or [None], labels.project.tiles[first], labels.book
        own, other = names[first % len(names)], names[second % len(names)]
        change = {
            "put": lambda: labels.put([tile], other),  # noqa: B023
            "erase": lambda: labels.put([], None, [labels.key_of(tile)]),  # noqa: B023
            "rename": lambda: labels.set_class(own, f"new {number}"),  # noqa: B023
            "merge": lambda: labels.set_class(own, other, merge=bool(own)),  # noqa: B023
            "remove": lambda: labels.set_class(own, None),  # noqa: B023
        }[kind]()
        history.append((change, before))
    again = opened(tiles, folder / "out").book
    assert (again.labels, again.colours) == (labels.book.labels, labels.book.colours)
    for change, before in reversed(history):
        labels.undo(change)
        assert (labels.book.labels, list(labels.book.colours.items())) == (before.labels, list(before.colours.items()))


def test_a_table_that_is_edited_meanwhile_keeps_its_rows_and_columns(tiles, tmp_path):
    labels = opened(tiles, tmp_path / "out", labelled=[tiles])
    labels.take_in(labels.project.labelled[:2], {})
    first, second = (tile.path for tile in labels.project.tiles[:2])
    (table := tmp_path / "out" / "labels.csv").write_text(f"Path;Label;note\n{first};Fat;torn\n{second};muscle;\n")
    labels.put([dataclasses.replace(labels.project.tiles[2], carried=None)], "fat")
    rows = [(row["label"], row["note"]) for row in support.read_csv(table)]
    assert rows == [("fat", "torn"), ("muscle", ""), ("fat", "")]
    for name in "skip", "NA", " ", "FAT", "x" * 81:
        with pytest.raises(jaxkd.Refusal, match="name|already"):  # noqa: RUF043
            labels.set_class(None, name)
    with pytest.raises(jaxkd.Refusal, match="has labels for tiles of 24 px"):
        opened(tiles, tmp_path / "out", size=32)
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(jaxkd.Refusal, match="not a folder of jaxkd label"):
        opened(tiles, tmp_path)


@given(st.integers(0, 100))
def test_an_interim_head_is_kernel_ridge_regression_on_the_labels_as_they_are_now(seed):
    random = np.random.default_rng(seed)
    features, then = random.normal(size=(30, 12)).astype(np.float32), {str(n): "ab"[n % 2] for n in range(10)}
    head = solve(features, [[12]], np.arange(10), np.eye(2)[np.arange(10) % 2], np.zeros(0, int), 100)
    interim = Interim(head, "ab", then, lambda tiles: features[list(map(int, tiles))])
    scored = Scored.of(interim, features)
    np.testing.assert_allclose(scored.scores(interim.shift(then, "ab"), "ab"), head.scores(features), atol=1e-6)
    for _ in range(2):
        rows, answers = random.choice(30, 12, replace=False), random.choice(list("abc"), 12)
        shift = interim.shift(dict(zip(map(str, rows), answers, strict=True)), list("abc"))
        reference = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=0.75)
        reference.fit(head.points(features[rows]), (answers[:, None] == list("abc")) - 1 / 3)
        np.testing.assert_allclose(scored.scores(shift, "abc"), reference.predict(head.points(features)), atol=1e-3)


def test_a_view_is_the_slides_pixels_and_white_beyond_them(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxkd.slides.reading._MOST_READ", 20)
    pixels = making.mosaic([[0, 1], [2, 1]])
    view = np.asarray(Slide(making.write_leica(tmp_path / "a.scn", pixels, 310, 205)).view(Box(300, 200, 64, 64), 64))
    np.testing.assert_array_equal(view, np.pad(pixels, ((5, 11), (10, 6), (0, 0)), constant_values=255))


def test_a_skip_never_replaces_a_label_but_does_change_what_is_learnt_from(tiles, tmp_path):
    labels = opened(tiles, tmp_path / "out")
    first, second = labels.project.tiles[:2]
    labels.set_class(None, "a")
    labels.put([first], "a")
    before = labels.book
    labels.put([first, second], "")
    assert labels.book.labels == before.labels and labels.book.learnt_from != before.learnt_from


def test_a_slides_tiles_are_never_of_another_size_scale_or_scan(tmp_path):
    def first_tile(size=None, mpp=None):
        labels = opened(tmp_path / "a.tif", tmp_path / "out", size=size, mpp=mpp, kind="slide")
        field = SlideField(labels.project, "a")
        labels.project.memory.keep(slides={"a": field.record})
        return labels, field.tiles([0])[0]

    making.write_slide(tmp_path / "a.tif", making.mosaic([[0, 1], [2, 1]]))
    first_tile(24)
    labels, tile = first_tile(32)
    assert tile.pixels().shape == (32, 32, 3)
    labels.put([tile], "")
    with pytest.raises(jaxkd.Refusal, match=r"cut as 0\.5"):
        first_tile(mpp=0.25)
    making.write_slide(tmp_path / "a.tif", making.mosaic([[1, 1], [2, 1]]))
    with pytest.raises(jaxkd.Refusal, match="another file called a"):
        first_tile()
