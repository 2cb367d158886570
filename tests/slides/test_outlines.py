"""Outlines as pathologists draw them, over 10×10 cells of tissue."""

import collections
import gzip
import json
import math
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFont

import jaxkd
from jaxkd.data.colours import palette
from jaxkd.data.sources import find_tiles
from jaxkd.support import fonts
from tests.slides.making import feature, tissue, write_slide
from tests.support import read_csv

CELL = 48


def box(*edges):
    return shapely.box(*np.multiply(edges, CELL))


@pytest.fixture
def slide(tmp_path):
    pixels = tissue("stroma", 5, 5)
    pixels[96:240, 96:240] = tissue("tumour", 2, 2)[:144, :144]
    return write_slide(tmp_path / "a.tif", pixels)


def cut(slide, *features):
    (notes := slide.with_suffix(".geojson")).write_text(json.dumps({"features": features}))
    jaxkd.tile(slide, slide.parent / "tiles", CELL, annotations=notes)
    return collections.Counter(tile.label for tile in find_tiles(slide.parent / "tiles"))


TUMOUR, STROMA, WHOLE = feature(box(2, 2, 5, 5), "Tumor"), feature(box(6, 0, 9, 10), "Stroma"), box(0, 0, 10, 10)


@pytest.mark.parametrize(
    ("features", "counts"),
    [
        ([TUMOUR, feature(WHOLE, "Stroma")], {"Tumor": 9, "Stroma": 91}),
        ([feature(WHOLE, "Tissue"), TUMOUR, STROMA], {"Tumor": 9, "Stroma": 30, "Tissue": 61}),
        ([TUMOUR, STROMA, feature(WHOLE, "Region*")], {"Tumor": 9, "Stroma": 30}),
        ([STROMA, feature(box(6, 0, 9, 2), "Ignore*")], {"Stroma": 24, "Ignore*": 6}),
        ([feature(WHOLE, "Stroma"), TUMOUR, feature(box(3, 3, 4, 4), "Stroma")], {"Tumor": 8, "Stroma": 92}),
        ([feature(box(0, 0, 4, 1), "Stroma"), feature(box(2, 0, 7, 1), "Tumor")], {"Stroma": 2, "Tumor": 3}),
    ],
)
def test_the_inner_outline_wins(slide, features, counts):
    assert cut(slide, *features) == counts


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        (shapely.Polygon(CELL * np.array([[0, 0], [10, 10], [10, 0], [0, 10]])), 40),
        (
            shapely.Polygon(CELL * np.array([[1, 1], [7, 1], [7, 7], [1, 7], [1, 2], [6, 2], [6, 6], [2, 6], [2, 1]])),
            35,
        ),
        (shapely.MultiPolygon([box(0, 0, 4, 4), box(2, 2, 6, 6)]), 28),
    ],
)
def test_what_is_covered_twice_is_no_hole(slide, shape, count):
    assert cut(slide, feature(shape, "Tumor")) == {"Tumor": count}


def test_an_outline_that_gives_no_tile_is_named_with_the_cause(slide, caplog):
    assert cut(slide, TUMOUR, feature(box(0, 8, 9, 8.3), "Tumor"), feature(box(20, 0, 25, 5), "Stroma")) == {"Tumor": 9}
    thin, off = (line for line in caplog.messages if "gives no tile" in line)
    assert "Outline 2 (Tumor" in thin and "too thin" in thin and "Outline 3 (Stroma" in off and "off the slide" in off


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.tif.zip", "a.tif - 20x_01.geojson", "a - Series 1.geojson.zip"])
def test_each_of_qupaths_exports_is_read(slide, tmp_path, name):
    content, target = json.dumps([TUMOUR]).encode(), tmp_path / "notes" / name
    target.parent.mkdir()
    if name.endswith("zip"):
        with zipfile.ZipFile(target, "w") as archive:
            archive.writestr("a.geojson", content)
    else:
        target.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert len(jaxkd.tile(slide, tmp_path / "tiles", CELL, annotations=target.parent)) == 9


def test_names_and_colours_reach_the_map_and_an_ignored_class_is_not_tissue(slide, backbone, tmp_path):
    colours = {"肿瘤": [200, 0, 0], "Некроз*": [10, 120, 250]}
    cut(
        slide,
        feature(box(2, 2, 5, 5), "肿瘤", color=colours["肿瘤"]),
        feature(box(6, 0, 9, 10), "Некроз*", colorRGB=-16090886),
    )
    jaxkd.train(jaxkd.load_config("fewshot", backbone | {"data.path": tmp_path / "tiles"}), tmp_path / "run")
    (row,) = read_csv(jaxkd.predict(tmp_path / "run", slide, tmp_path / "maps")[0])
    assert 0 < float(row["tissue_mm2"]) == float(row["mm2_肿瘤"]) < float(row["mm2_Некроз*"])
    cells = json.loads((tmp_path / "maps" / "a.geojson").read_text())["features"]
    assert dict(each["properties"]["classification"].values() for each in cells) == colours
    legend = np.asarray(Image.open(tmp_path / "maps" / "a.png"))
    assert all((legend == colour).all(2).sum() >= 24**2 for colour in colours.values())


def test_every_script_has_letters_of_its_own():
    def drawn(letter):
        ((_, font),) = fonts.runs(letter, 22)
        assert isinstance(font, ImageFont.FreeTypeFont)
        return bytes(font.getmask(letter))

    assert len({drawn(letter) for letter in "肿瘤がん암Нéµورم\U0010ffff"}) == 12


def test_a_locale_that_cannot_spell_a_name_gives_the_same_tiles(slide, tmp_path):
    (notes := tmp_path / "a.geojson").write_text(
        json.dumps([feature(box(2, 2, 5, 5), "肿瘤 é")], ensure_ascii=False), "utf-8"
    )
    command = [
        sys.executable,
        "-m",
        "jaxkd",
        "tile",
        slide,
        f"--annotations={notes}",
        f"--size={CELL}",
        f"--out={tmp_path / 'tiles'}",
    ]
    subprocess.run(command, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, check=True)
    assert [tile.label for tile in find_tiles(tmp_path / "tiles")] == ["肿瘤 é"] * 9


@given(st.lists(st.sampled_from(["Tumor", "02_STROMA", "fat", "Necrosis", "keratin", "vessel", "nerve"]), unique=True))
def test_a_class_keeps_its_colour_among_others_and_none_is_like_another(classes):
    colours = palette(classes, {})
    assert all(math.dist(a, b) >= 60 for a in colours for b in colours if a is not b)
    usual = [name for name in classes if name in ("Tumor", "02_STROMA", "fat", "Necrosis")]
    assert all(colours[classes.index(name)] == palette([name], {})[0] for name in usual)
