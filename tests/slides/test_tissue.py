"""What is tissue. The slides hold 36 cells of it, unless a test says otherwise."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter

import jaxkd
from jaxkd.slides.grid import Grid
from jaxkd.slides.reading import Slide
from jaxkd.slides.tissue import find_tissue
from tests import support
from tests.slides.making import MPP, fat, on_glass, tissue, write_slide
from tests.support import read_csv

CELL = 96
TUMOUR = tissue("tumour", 6, 6)


def cells(path, side=CELL):
    return find_tissue(Grid.over(Slide(path), (side, side), MPP)).tissue


def cells_of(pixels, tmp_path, side=CELL):
    return cells(write_slide(tmp_path / "a.tif", pixels, tile=128), side)


@pytest.mark.parametrize("unscanned", [0, 255])
@pytest.mark.parametrize("edge", [96, 131])
def test_the_seam_of_an_unscanned_area_is_not_tissue(tmp_path, unscanned, edge):
    pixels = np.pad(
        on_glass(TUMOUR, 1152, 288, 230)[edge:-edge, edge:-edge],
        [(edge, edge)] * 2 + [(0, 0)],
        constant_values=unscanned,
    )
    found = cells_of(pixels, tmp_path)
    assert found.sum() == found[3:9, 3:9].sum() == 36


def test_nor_is_that_of_tiles_which_the_file_lacks(tmp_path):
    pixels, places = on_glass(TUMOUR, 1152, 288, 230), range(0, 1152, 128)
    parts = (pixels[y : y + 128, x : x + 128] if max(x, y) < 1024 else None for y in places for x in places)
    scale = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(tmp_path / "a.tif", parts, shape=pixels.shape, dtype="uint8", tile=(128, 128), **scale)
    assert cells(tmp_path / "a.tif").sum() == 36


@pytest.mark.parametrize("ink", [(40, 140, 100), (30, 70, 180), (20, 20, 25), (215, 50, 70)])
def test_ink_on_glass_is_neither_mapped_nor_cut(textured, tmp_path, ink):
    stroke = Image.new("L", (1152, 1152))
    ImageDraw.Draw(stroke).line([(900, 0), (960, 500), (880, 900), (0, 950)], 255, 240, "curve")
    grain = Image.fromarray(np.random.default_rng(2).integers(200, 256, (40, 40), np.uint8)).resize(stroke.size)
    cover = (np.asarray(stroke.filter(ImageFilter.GaussianBlur(6))) / 255 * np.asarray(grain) / 255)[..., None]
    pixels = (on_glass(TUMOUR, 1152, 96) * (np.array(ink) / 255) ** cover).astype(np.uint8)
    (table,) = jaxkd.predict(textured, slide := write_slide(tmp_path / "a.tif", pixels, tile=128), tmp_path / "maps")
    assert float(read_csv(table)[0]["tissue_mm2"]) == pytest.approx(36 * (CELL * MPP / 1000) ** 2)
    assert len(jaxkd.tile(slide, tmp_path / "pool", CELL)) == 36
    assert jaxkd.load(textured).classify(pixels[400:496, 900:996]) == ["glass"]


@pytest.mark.parametrize(
    ("name", "density"),
    {
        "blood": (0.2, 1.6, 1.3),
        "melanin": (1.7, 2.0, 2.2),
        "DAB": (0.5, 1.0, 1.4),
        "dark lymphocytes": (1.9, 2.6, 1.2),
        "pale H&E": (0.04, 0.09, 0.04),
        "a counterstain alone": (0.09, 0.1, 0.04),
    }.items(),
)
def test_tissue_of_any_colour_or_strength_is_kept(tmp_path, name, density):
    amount = -np.log(TUMOUR[..., 1:2].clip(1) / 255)
    pixels = (243 * np.exp(-amount / amount.mean() * density)).astype(np.uint8)
    assert cells_of(on_glass(pixels, 960, 192), tmp_path).sum() == 36, name


@pytest.mark.parametrize("side", [32, 64, 150])
def test_fat_is_kept_whole_at_any_tile_size_and_dusty_glass_is_not(tmp_path, side):
    pixels = on_glass(fat(960), 1920, 0)
    for y, x in np.random.default_rng(0).integers(1100, 1900, (12, 2)):
        pixels[y : y + 4, x : x + 4] = (170, 120, 160)
    area = cells_of(pixels, tmp_path, side).sum() * side**2
    assert area == pytest.approx(960**2, rel=0.1 if side < 150 else 0.2)  # whole cells of 150 px overhang it


def test_slivers_at_the_edge_are_not_offered_for_labelling(tmp_path):
    pixels = on_glass(TUMOUR[:192, :192], 768, 288)
    pixels[480:500, 290:315] = TUMOUR[:20, :25]
    pixels[100:120, 100:120] = TUMOUR[:20, :20]  # a crumb, with no tissue near it
    slide = write_slide(tmp_path / "a.tif", pixels, tile=128)
    assert cells(slide).sum() == 5 and len(jaxkd.tile(slide, tmp_path / "pool", CELL)) == 4


def test_a_few_blank_labels_never_turn_fat_into_glass(backbone, tmp_path):
    pixels = fat(576)
    squares = pixels.reshape(18, 32, 18, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    flattest = squares[np.argsort(squares[..., 1].std((1, 2)))]
    for number, tile in enumerate(flattest[[0, 1, 2, 3, -20]]):
        support.save(tmp_path / "tiles" / "fat" / f"{number}.png", tile)
        support.save(tmp_path / "tiles" / "tumour" / f"{number}.png", TUMOUR[:32, 32 * number :][:, :32])
    keys = backbone | {"data.path": tmp_path / "tiles", "data.mpp": MPP}
    jaxkd.train(jaxkd.load_config("fewshot", keys), tmp_path / "run")
    (row,) = read_csv(jaxkd.predict(tmp_path / "run", write_slide(tmp_path / "a.tif", pixels), tmp_path / "maps")[0])
    assert [float(row[key]) for key in ("tissue_mm2", "mm2_fat")] == pytest.approx(
        [(576 * MPP / 1000) ** 2] * 2, rel=0.1
    )
    assert jaxkd.load(tmp_path / "run").classify(flattest[10]) == ["fat"]
