"""Tables as labs and public sets have them."""

from pathlib import Path

import openpyxl
import pytest

import jaxkd
from jaxkd import cli
from jaxkd.cli.options import overrides
from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_tiles
from tests import support
from tests.support import CONFIG, dataset, read_csv


def write(table, header, rows):
    if table.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [["Our tiles"], header.split(","), *rows]:
            book.active.append(row)
        book.save(table)
    else:
        table.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return table


def each_tile(tiles):
    """Its file's name, class and slide's number."""
    return [(path.name, path.parent.name, int(path.name[5])) for path in sorted(tiles.glob("*/*.png"))]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("header", ["Image Name,Majority Vote Label,Votes,Partition", "filename,class,n,set"])
def test_other_names_for_the_columns_with_the_files_in_a_folder_beside_them(tiles, tmp_path, header, suffix):
    rows = [[name, label, 7, ["Train", "train", "val", "TEST"][slide]] for name, label, slide in each_tile(tiles)]
    data = dataset(write(tmp_path / f"labels{suffix}", header, rows), data__validation_share=0.3)
    assert all(tile.path == str(tiles / tile.label / tile.name) for tile in data.store.tiles)
    slides = [{tile.name[5] for tile in data.tiles(side)} for side in ("train", "validation", "test")]
    assert slides == [{"0", "1"}, {"2"}, {"3"}]


def test_where_two_columns_could_be_meant_the_refusal_lists_them_and_the_key(tiles, tmp_path):
    table = write(
        tmp_path / "a.csv", "file,Label A,Label B", [[name, label, "x"] for name, label, _ in each_tile(tiles)]
    )
    with pytest.raises(jaxkd.Refusal, match=r"'Label A', 'Label B'.*data\.label_column"):
        dataset(table)
    assert dataset(table, data__label_column="label a").classes == ("fat", "stroma", "tumour")
    assert {tile.label for tile in find_tiles(table, columns=Columns(label="Label B"))} == {"x"}


def test_a_split_with_an_unknown_word_is_refused(tiles, tmp_path):
    rows = [[name, label, ["train", "train", "test", "tset"][slide]] for name, label, slide in each_tile(tiles)]
    with pytest.raises(jaxkd.Refusal, match="holds tset"):
        dataset(write(tmp_path / "a.csv", "path,label,split", rows))


def test_a_long_list_of_failures_is_cut_short(finished, tmp_path, refused, caplog):
    table = write(tmp_path / "a.csv", "path,label", [[f"{number}.png", "ab"[number % 2]] for number in range(500)])
    message = refused("train", CONFIG, f"--config.data.path={table}", f"--workdir={tmp_path / 'run'}")
    assert "500 unreadable" in message and message.count(".png") == 5
    with pytest.raises(jaxkd.Unfinished) as failure:
        jaxkd.predict(finished[1], table, tmp_path / "out")
    assert len(failure.value.problems) == 500 and len(caplog.messages) == 11


def test_an_empty_group_column_gives_way_to_patients(tiles, tmp_path):
    table = write(
        tmp_path / "a.csv", "path,label,group,patient", [[name, label, "", n] for name, label, n in each_tile(tiles)]
    )
    assert {tile.group for tile in find_tiles(table)} == set("0123")


def test_doubts_are_unlabelled_and_a_slip_is_pointed_out(tiles, tmp_path):
    rows = [[name, label] for name, label, _ in each_tile(tiles)]
    rows[0][1], rows[1][1], rows[2][1], rows[-1][1] = "?", "Skip", "NA", "tumuor"
    data = dataset(write(tmp_path / "a.csv", "path,label", rows))
    assert data.classes == ("fat", "stroma", "tumour", "tumuor") and len(data.store.tiles) == 21
    assert any("'tumuor' has one tile, and is a letter away from 'tumour'" in note for note in data.notes)


def test_a_path_given_twice_is_both_sources_though_only_one_knows_its_slides(tiles, tmp_path):
    for number in range(4):
        support.save(tmp_path / "more" / "fat" / f"new__x{number}_y0_mpp0.5.png", support.image(50 + number))
    given = overrides([f"--config.data.path={tiles}", "--config.data.path", str(tmp_path / "more")])
    data = dataset(given["data.path"])
    assert len(data.store.tiles) == 28 and len(set(data.sides[-4:])) == 1


def test_groups_are_printed_and_listed_and_never_the_classes(tiles, tmp_path, refused, caplog):
    command = "train", CONFIG, f"--config.data.path={tiles}", f"--workdir={tmp_path / 'run'}", "--config.train.steps=1"
    assert "finds the classes (fat, stroma, tumour)" in refused(*command, "--config.data.group_by=^[^/]+")
    assert cli.main([*command, r"--config.data.group_by=slide\d"]) == 0
    assert "4 group(s), with their labelled tiles: slide0 (6)" in caplog.text
    assert all(row["group"] in row["path"] for row in read_csv(tmp_path / "run" / "predictions.csv"))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("split", ["Training set", "Test set"]),
        ("phase", ["train", "test"]),
        ("is_test", ["False", "True"]),
        ("use", ["", "test"]),
    ],
)
def test_however_test_rows_are_marked_and_whatever_source_comes_first_they_never_train(tiles, tmp_path, column, cells):
    rows = [
        [number, name, label, "tile", "valid", cells[slide == 3]]
        for number, (name, label, slide) in enumerate(each_tile(tiles))
    ]
    table = write(tmp_path / "a.csv", f",path,label,kind,qc,{column}", rows)
    data = dataset(f"{tiles}\n{table}")
    assert {Path(tile.path).name[5] for tile in data.tiles("test")} == {"3"} and data.counts["train"] == 18


def test_what_columns_are_often_called(tiles, tmp_path):
    rows = [
        [name[:-4], f"S{n}.svs", "pP"[n % 2] + str(n // 2), label, "2020", "1.008E+00"]
        for name, label, n in each_tile(tiles)
    ]
    found = find_tiles(write(tmp_path / "a.csv", "Image,slide,Patient No,tissue,annotation date,MPP (um/px)", rows))
    assert all(tile.path == str(tiles / tile.label / f"{tile.name}.png") and tile.mpp == 1.008 for tile in found)
    assert {tile.group for tile in found} == {"p0", "p1"} and "S0" in found[0].slides


def test_a_workbook_with_tiles_on_two_sheets_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet()):
        sheet.append(["path", "label"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(jaxkd.Refusal, match="more than one sheet"):
        find_tiles(tmp_path / "a.xlsx")
