import shutil
import tracemalloc

import numpy as np
import pytest

from jaxkd import Refusal
from jaxkd.data.leaks import Seen
from jaxkd.data.sources import find_tiles
from jaxkd.data.store import Store
from jaxkd.images.scale import Scale
from jaxkd.support.threads import WORKERS
from tests.support import dataset, image, save, write_tiles


def names(data, side):
    return {tile.name for tile in data.tiles(side)}


def write_list(path, lines):
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    return path


def test_unreadable_tiles_are_all_listed(tiles):
    (tiles / "fat" / "empty.png").touch()
    whole = next((tiles / "tumour").iterdir()).read_bytes()
    (tiles / "tumour" / "cut.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(Refusal, match=r"2 unreadable.*empty.png \(the file is empty\).*cut.png \(it is cut short"):
        dataset(tiles)


def test_mixed_sizes_are_handled_and_said_once(tiles):
    save(tiles / "fat" / "big.png", image(0, size=(50, 50)))
    save(tiles / "fat" / "narrow.png", image(1, size=(30, 11)))
    data = dataset(tiles)
    assert data.store.take(np.arange(26)).shape == (26, 24, 24, 3)
    assert sum("3 sizes" in note for note in data.notes) == 1


def test_large_photos_are_reduced_once_and_keep_their_shape(tmp_path):
    data = dataset(write_tiles(tmp_path, 2, (192, 256)))
    assert data.store.scale.tile_size == (192, 256) and data.store.resident.shape == (6, 48, 64, 3)


def test_a_class_with_one_tile_trains_but_is_not_scored(tiles):
    save(tiles / "rare" / "only.png", image(99))
    (tiles / "empty").mkdir()
    data = dataset(tiles)
    assert data.classes == ("fat", "rare", "stroma", "tumour")
    assert any("rare" in note and "cannot be scored" in note for note in data.notes)


def test_folders_that_hold_no_classes_are_refused(tmp_path):
    (tmp_path / "none").mkdir()
    for folder, words in (
        (tmp_path / "absent", "no file or folder"),
        (tmp_path / "none", "holds no images"),
        (write_tiles(tmp_path / "one", names=["fat"]), "has 1 class"),
        (tmp_path / "one" / "fat", "gives no labels"),
        (write_tiles(tmp_path / "sides", names=["train", "test"]), "not classes"),
    ):
        with pytest.raises(Refusal, match=words):
            dataset(folder)


@pytest.mark.parametrize("group_by", ["", r"slide\d"])
@pytest.mark.parametrize("seed", range(4))
def test_copies_are_never_on_both_sides(tiles, seed, group_by):
    for number, path in enumerate(sorted(tiles.glob("*/slide0*"))):
        shutil.copy(path, tiles / "fat" / f"slide{number % 4}_copy{number}.png")
    data = dataset(tiles, seed=seed, data__validation_share=0.3, data__group_by=group_by)
    sides = [set(data.store.digests[data.rows(side)]) for side in ("train", "validation", "test")]
    assert all(sides) and sum(map(len, sides)) == len(set.union(*sides))


def test_lists_name_tiles_by_file_name_and_their_numbers_mean_nothing(tiles, tmp_path):
    train = write_list(tmp_path / "train.txt", ["slide0_0_0.png 2", "", "tumour\\slide0_2_0.png 0"])
    test = write_list(tmp_path / "test.txt", [str(tiles / "stroma" / "slide1_1_1.png"), "slide1_2_1.png"])
    data = dataset(tiles, data__train_list=train, data__test_list=test, data__fraction=0.1)
    assert names(data, "train") == {"fat/slide0_0_0.png", "tumour/slide0_2_0.png"}
    assert data.targets[data.rows("test")].tolist() == [-1, 1]
    assert any("stroma" in note and "mistakes" in note for note in data.notes)
    assert len(dataset(tiles, data__train_list=train).rows("test")) == 22


def test_lists_that_leak_or_are_unclear_are_refused(tiles, tmp_path):
    shutil.copy(tiles / "fat" / "slide0_0_0.png", tiles / "fat" / "copy.png")
    save(tiles / "tumour" / "slide1_0_1.png", image(77))
    train = write_list(tmp_path / "train.txt", ["slide0_0_0.png", "slide0_1_0.png"])
    for line, words in (
        ("copy.png", "fat/slide0_0_0.png = fat/copy.png"),
        ("slide0_1_0.png", "both name stroma/slide0_1_0.png"),
        ("slide1_0_1.png", "could be fat/slide1_0_1.png, tumour/slide1_0_1.png"),
        ("absent.png", "lacks: absent.png"),
    ):
        with pytest.raises(Refusal, match=words):
            dataset(tiles, data__train_list=train, data__test_list=write_list(tmp_path / "test.txt", [line]))


def test_groups_of_one_list_or_of_a_teachers_tiles_stay_off_the_other_side(tiles, tmp_path):
    data = dataset(tiles, data__group_by=r"slide\d", data__test_list=write_list(tmp_path / "a.txt", ["slide0_0_0.png"]))
    assert {tile.group for tile in data.tiles("train")} == {"slide1", "slide2", "slide3"}
    data = dataset(tiles, data__group_by=r"slide\d")
    seen = data.rows("test")[0]
    teacher = Seen(frozenset([data.store.digests[seen]]))
    groups = {tile.group for tile in dataset(tiles, teacher, data__group_by=r"slide\d").tiles("test")}
    assert len(groups) == 1 and data.store.tiles[seen].group not in groups


def test_a_test_set_with_no_class_in_common_is_refused(tiles, tmp_path):
    save(tmp_path / "other" / "mucus" / "a.png", image(99))
    with pytest.raises(Refusal, match=r"\(mucus\) are none"):
        dataset(tiles, data__test_path=tmp_path / "other")


def test_400_large_photos_are_read_in_bounded_memory(tmp_path):
    photo = save(tmp_path / "photo.bmp", image(0, size=(1536, 2048)))
    rows = [f"{photo},{number % 4}" for number in range(400)]
    tracemalloc.start()
    store = Store(
        find_tiles(write_list(tmp_path / "photos.csv", ["path,label", *rows])),
        Scale((1536, 2048), None, (96, 128)),
        1e9,
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert store.resident.shape == (400, 96, 128, 3) and peak < 30e6 + 60e6 * WORKERS  # 3.8 GB if all were kept


def test_one_test_half_serves_every_draw(tiles):
    first, second = (dataset(tiles, seed=seed, data__split_seed=0, data__fraction=0.5) for seed in (0, 1))
    assert names(first, "test") == names(second, "test") and names(first, "train") != names(second, "train")
    assert len(first.rows("train")) == 6


def test_classes_are_cut_before_the_split(tiles):
    data = dataset(tiles, data__per_class=4)
    assert len(data.rows("train")) == len(data.rows("test")) == 6


def test_a_tables_groups_divide_the_split(tiles):
    rows = [f"{path},{path.parent.name},{path.name[:6]}" for path in sorted(tiles.glob("*/*.png"))]
    data = dataset(write_list(tiles / "labels.csv", ["path,label,group", *rows]))
    train, test = ({tile.group for tile in data.tiles(side)} for side in ("train", "test"))
    assert len(train) == len(test) == 2 and not train & test


def test_a_class_is_spelt_one_way_across_tables(tiles, tmp_path):
    for name, label in (("fat", "Tumour"), ("tumour", "tumour")):
        write_list(
            tmp_path / f"round_{name}.csv", ["path,label", *(f"{path},{label}" for path in tiles.glob(f"{name}/*"))]
        )
    with pytest.raises(Refusal, match="both 'Tumour' and 'tumour'"):
        dataset(tmp_path / "round*.csv")


@pytest.mark.parametrize("column", ["group", "Patient ID", "slide"])
def test_a_tables_patients_or_slides_stay_whole(tiles, tmp_path, column):
    rows = [f"{path},{path.parent.name},{path.name[:6]}" for path in sorted(tiles.glob("*/*"))]
    data = dataset(write_list(tmp_path / "labels.csv", [f"path,label,{column}", *rows]))
    trained, tested = ({tile.name.split("/")[-1][:6] for tile in data.tiles(side)} for side in ("train", "test"))
    assert len(trained) == len(tested) == 2 and trained.isdisjoint(tested)


def test_a_pool_loses_the_slides_of_a_held_out_patient(tmp_path):
    rows = []
    for slide, number in np.ndindex(4, 3):
        folder = "pool" if number == 2 else "tiles"
        path = save(tmp_path / folder / f"s{slide}__x{number}_y0_mpp0.5.png", image([slide, number]))
        rows += [f"{path},class{number},p{slide // 2}"] * (number < 2)
    table = write_list(tmp_path / "labels.csv", ["path,label,patient", *rows])
    data = dataset(table, pool_size=10, data__unlabelled=str(tmp_path / "pool"))
    trained, pooled = ({tile.name.split("/")[-1][:2] for tile in data.tiles(side)} for side in ("train", "unlabelled"))
    assert pooled == trained and len(pooled) == 2
