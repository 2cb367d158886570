import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxkd import Refusal
from jaxkd.data.groups import with_groups
from jaxkd.data.sources import find_tiles
from jaxkd.support.tables import read_table, write_table
from tests.support import image, read_csv, save


def contents(source):
    return [(tile.name, tile.label, tile.pixels().tobytes()) for tile in find_tiles(source)]


def test_litter_is_ignored_in_folders_and_zips(tiles, tmp_path):
    clean = contents(tiles)
    for name in (".ipynb_checkpoints/a.png", "fat/.ipynb_checkpoints/a.png", "fat/._x.png", "__MACOSX/fat/a.png"):
        save(tiles / name, image(0))
    for name in (".DS_Store", "fat/Thumbs.db", "notes.txt"):
        (tiles / name).write_text("litter")
    (tiles / "fat" / "loop").symlink_to(tiles)
    assert contents(tiles) == clean
    (tiles / "fat" / "loop").unlink()
    assert contents(shutil.make_archive(tmp_path / "bare", "zip", tiles)) == clean
    wrapped = shutil.make_archive(tmp_path / "wrapped", "zip", tmp_path, "tiles")
    with zipfile.ZipFile(wrapped, "a") as archive:
        archive.writestr("__MACOSX/tiles/fat/._a.png", "litter")
    assert contents(wrapped) == clean


def test_a_zip_with_a_preview_and_names_from_macos_or_windows(tmp_path):
    picture = save(tmp_path / "a.png", image(0))
    with zipfile.ZipFile(tmp_path / "tiles.zip", "w") as archive:
        for name in ("preview.png", "all/nXXcrose/a.png", "all/Ypi/a.png"):
            archive.write(picture, name)
    content = (
        (tmp_path / "tiles.zip").read_bytes().replace(b"nXX", "né".encode()).replace(b"Ypi", "épi".encode("cp437"))
    )
    (tmp_path / "tiles.zip").write_bytes(content)
    assert [tile.label for tile in find_tiles(tmp_path / "tiles.zip")] == ["nécrose", "épi"]


def test_groups_are_not_found_in_the_folders_above_the_data(tmp_path):
    paths = [save(tmp_path / "slide2024" / name, image(0)) for name in ("a/slide1.png", "b/Slide2.png")]
    (tmp_path / "list.txt").write_text("\n".join(map(str, paths)))
    for source in ("list.txt", "slide2024"):
        with pytest.raises(Refusal, match=r"finds nothing in .*Slide2"):
            with_groups([find_tiles(tmp_path / source)], r"slide\d+")


def test_any_suffix_script_or_depth(tmp_path):
    names = ["a b/x.TIF", "a b/deep/er/y.jpeg", "間質/z z.webp", unicodedata.normalize("NFD", "nécrose/é.bmp")]
    for name in names:
        save(tmp_path / name, image(0))
    found = find_tiles(tmp_path)
    assert [tile.label for tile in found] == ["a b", "a b", "nécrose", "間質"]
    assert all(np.abs(tile.pixels() - image(0).astype(int)).mean() < 12 for tile in found)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("path,label", "Path, LABEL "),
        lambda text: "My tiles,\n\n" + text.replace("\n", "\n,\n\n"),
        lambda text: text.replace("/", "\\"),
        lambda text: text.replace("\n", ",,\r"),
        lambda text: "".join('"' + line.replace(",", '", "') + '"\n' for line in text.splitlines()),
    ],
)
def test_a_table_as_spreadsheets_save_it(tiles, saved):
    text = "path,label\n" + "".join(f"{tile.name},{tile.label}\n" for tile in find_tiles(tiles))
    (tiles / "labels.csv").write_text(saved(text), encoding="utf-8", newline="")
    assert contents(tiles / "labels.csv") == contents(tiles)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"Datei,label\na.png,x", "Datei, label, and has no column of file names.*data.path_column"),
        (b"path,label,label\na.png,x,y", "two columns called label"),
        (b"path,label\na.png,x,y", "line 2, has more cells"),
        (b"path,label\n,x", "line 2, has no path"),
        ("path,label\na.png,nécrose".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, words):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(Refusal, match=words):
        find_tiles(tmp_path / "labels.csv")


def test_written_paths_find_their_tiles_again(tiles, tmp_path):
    zipped = find_tiles(shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "tiles"))
    (tmp_path / "list.txt").write_text("".join(f"{tile.path}\n" for tile in zipped))
    assert contents(tmp_path / "list.txt") == contents(tiles)


@given(st.text("=+-@'1a<b>,;\"", min_size=1))
def test_text_survives_a_table_and_is_never_a_formula(tmp_path_factory, label):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, ["path", "label"], [["a.png", label]])
    assert read_table(path) == [(2, {"path": "a.png", "label": label})]
    cell = read_csv(path)[0]["label"]
    assert cell[0] not in "=+-@" or cell[1:].isdigit()


def test_groups_by_pattern(tiles):
    assert {tile.group for tile in with_groups([find_tiles(tiles)], r"slide(\d)")} == set("0123")
    with pytest.raises(Refusal, match="finds nothing in fat/slide2"):
        with_groups([find_tiles(tiles)], "slide[01]")
