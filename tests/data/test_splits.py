import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxkd import Refusal
from jaxkd.data import lists, splits
from jaxkd.data.tiles import Tile
from jaxkd.training.batches import batch_at


def test_the_papers_counts_and_nested_fractions():
    labels, rows = np.repeat(np.arange(8), 625), np.arange(5000)
    test = splits.hold_out_tiles(rows, labels, rows, 0.5, np.random.default_rng(0))
    assert np.bincount(labels[test]).tolist() == [313] * 8
    smaller = set()
    for percent, count in {1: 3, 3: 9, 5: 15, 10: 31, 20: 62, 30: 93, 40: 124, 50: 156, 75: 234, 100: 312}.items():
        drawn = splits.subsample(np.setdiff1d(rows, test), labels, np.random.default_rng(1), percent / 100)
        assert np.bincount(labels[drawn]).tolist() == [count] * 8 and smaller < set(drawn)
        smaller = set(drawn)


def test_seventy_thirty():
    labels, rows = np.repeat(np.arange(4), 100), np.arange(400)
    assert (
        np.bincount(labels[splits.hold_out_tiles(rows, labels, rows, 0.3, np.random.default_rng(0))]).tolist()
        == [30] * 4
    )


@given(st.integers(0, 1000))
def test_groups_stay_whole_and_every_class_is_learnt(seed):
    random, rows = np.random.default_rng(seed), np.arange(300)
    groups = random.integers(0, 8, 300)
    labels = np.where(groups == 0, 3, random.integers(0, 3, 300))  # one class is on a single slide
    held = splits.hold_out_groups(rows, labels, groups, 0.4, random)
    kept = np.setdiff1d(rows, held)
    assert not set(groups[held]) & set(groups[kept]) and set(labels[kept]) == {0, 1, 2, 3}
    assert len(held) / np.sum(groups != 0) == pytest.approx(0.4, abs=0.12)


@given(st.integers(1, 40), st.integers(2, 40))
def test_batches_run_on_into_the_next_shuffle(count, size):
    epochs = np.concatenate([batch_at(step, count, size, (0, 1)) for step in range(count)]).reshape(size, count)
    assert (np.sort(epochs) == np.arange(count)).all()


def test_bachs_patient_split_needs_the_original_numbering():
    def photos(first):
        kinds = {"Normal": "n", "InSitu": "is", "Benign": "b", "Invasive": "iv"}
        names = [(label, f"{kinds[label]}{first + number:03}.tif") for label in kinds for number in range(100)]
        return [Tile(name, name, open, label) for label, name in names]

    held = [photos(1)[row].name for row in lists.listed(photos(1), "bach_patients")]
    ends = {"n046.tif", "n068.tif", "is040.tif", "is069.tif", "b042.tif", "b090.tif", "iv041.tif", "iv073.tif"}
    assert len(held) == 132 and ends < set(held)
    assert {"b060.tif", "iv059.tif", "iv060.tif"}.isdisjoint(held)
    with pytest.raises(Refusal, match="numbered 001 to 100"):
        lists.listed(photos(0), "bach_patients")
