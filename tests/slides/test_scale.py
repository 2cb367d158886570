"""A slide's µm/px, and the ways that its pixels are stored."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import jaxkd
from jaxkd.data.sources import find_tiles
from jaxkd.slides.reading import Slide
from tests.slides.making import MPP, tissue, write_slide
from tests.support import read_csv

PIXELS = tissue("tumour", 4, 4)
AREA = (384 * MPP / 1000) ** 2


@pytest.fixture
def slides(tmp_path):
    """One field at two scales, and with none stated."""
    write_slide(tmp_path / "slides" / "fine.tif", np.asarray(Image.fromarray(PIXELS).resize((768, 768))), MPP / 2)
    write_slide(tmp_path / "slides" / "unstated.tif", PIXELS, None)
    return tmp_path / "slides"


def areas(out):
    return {row["slide"]: float(row["tissue_mm2"] or "nan") / AREA for row in read_csv(out / "areas.csv")}


def test_mpp_fills_in_for_several_slides_and_overrides_for_one(textured, slides, tmp_path, caplog):
    jaxkd.predict(textured, slides, tmp_path / "all", mpp=MPP)
    assert areas(tmp_path / "all") == pytest.approx({"fine": 1, "unstated": 1})
    jaxkd.predict(textured, slides / "fine.tif", tmp_path / "one", mpp=MPP)
    assert areas(tmp_path / "one") == pytest.approx({"fine": 4}, rel=0.1) and "overrides its own 0.25" in caplog.text
    assert len(jaxkd.tile(slides, tmp_path / "tiles", 96, MPP, mpp=MPP)) == 32


def test_a_table_gives_each_slide_its_scale(textured, slides, tmp_path):
    (slides / "slides.csv").write_text("Slide;MPP\nfine.tif;\nunstated.tif;0,5\n")
    jaxkd.predict(textured, slides / "slides.csv", tmp_path / "maps")
    assert areas(tmp_path / "maps") == pytest.approx({"fine": 1, "unstated": 1})
    jaxkd.tile(slides / "slides.csv", tmp_path / "tiles", 96, MPP)
    assert [tile.group for tile in find_tiles(tmp_path / "tiles")] == ["fine"] * 16 + ["unstated"] * 16


def test_a_slide_that_was_mapped_alone_keeps_its_row_when_the_folder_is_mapped(textured, slides, tmp_path):
    jaxkd.predict(textured, slides / "unstated.tif", tmp_path / "maps", mpp=MPP)
    jaxkd.predict(textured, slides, tmp_path / "maps")
    assert areas(tmp_path / "maps") == pytest.approx({"fine": 1, "unstated": 1})


def write_ome(path, pixels, **options):
    told = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(path, pixels, tile=(80, 80), metadata=told, **options)
    return path


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (PIXELS.astype(np.uint16) * 257, {"photometric": "rgb"}),
        (np.moveaxis(PIXELS, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (PIXELS, {"compression": "jpeg", "compressionargs": {"level": 98}}),
    ],
)
def test_an_ome_tiff_has_its_true_colours_and_scale(tmp_path, pixels, options):
    slide = Slide(write_ome(tmp_path / "a.ome.tif", pixels, **options))
    found = slide.read(slide.bounds._replace(x=50, y=70, width=334, height=314), 334, 314)
    assert slide.mpp == pytest.approx(0.5) and np.abs(found - PIXELS[70:, 50:].astype(int)).mean() <= 5 * (
        "compression" in options
    )


def test_what_would_be_grey_or_black_is_refused_with_the_cause(tmp_path):
    with pytest.raises(jaxkd.Refusal, match="grey page for each channel"):
        Slide(write_ome(tmp_path / "a.ome.tif", np.moveaxis(PIXELS, 2, 0), photometric="minisblack"))
    with pytest.raises(jaxkd.Refusal, match="14 bits or fewer"):
        Slide(write_ome(tmp_path / "b.tif", PIXELS.astype(np.uint16) * 16, photometric="rgb"), MPP)


def test_levels_in_subifds_are_read(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(PIXELS, tile=(64, 64), subifds=1, metadata={"PhysicalSizeX": MPP, "PhysicalSizeY": MPP})
        file.write(marked := 255 - PIXELS[::4, ::4], tile=(64, 64), subfiletype=1)
    slide = Slide(tmp_path / "a.ome.tif")
    assert np.array_equal(slide.read(slide.bounds, 96, 96), marked)
    assert np.array_equal(slide.read(slide.bounds, 384, 384), PIXELS)


def test_a_slide_is_not_given_one_class(textured, slides):
    with pytest.raises(jaxkd.Refusal, match=r"is a slide.*jaxkd\.predict"):
        jaxkd.load(textured).classify(slides / "fine.tif")


def test_a_file_that_is_cut_short_does_not_stop_the_rest(textured, slides, tmp_path):
    Image.fromarray(PIXELS).save(slides / "cut.tif", compression="tiff_lzw")
    (slides / "cut.tif").write_bytes((slides / "cut.tif").read_bytes()[:300_000])
    with pytest.raises(jaxkd.Unfinished, match=r"cut\.tif cannot be read"):
        jaxkd.predict(textured, slides, tmp_path / "maps", MPP, "slide")
    assert areas(tmp_path / "maps")["fine"] == pytest.approx(1)
