import dataclasses
import gc
import json
import re
from functools import partial

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import jaxkd
from jaxkd import cli
from jaxkd.slides import cohort, formats
from jaxkd.slides.grid import Grid, in_reading_order
from jaxkd.slides.ratios import parse_ratio
from jaxkd.slides.reading import Slide
from jaxkd.slides.regions import counted
from jaxkd.slides.tissue import find_tissue
from tests.slides import making
from tests.slides.making import MPP, SIDE, mosaic, write_slide
from tests.support import read_csv

HALVES = np.repeat([[1, 1, 1, 2, 2, 2]], 6, 0)
CELL = (SIDE * MPP / 1000) ** 2
TSR = "tsr=stroma/(tumour+stroma)"


@pytest.fixture(scope="module")
def model(finished):
    return dataclasses.replace(jaxkd.load(finished[1]), mpp=MPP)


def write_regions(path, *regions):
    features = [
        {"type": "Feature", "geometry": area.__geo_interface__, "properties": {"objectType": "annotation", **told}}
        for area, told in regions
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(features))
    return path


def test_a_regions_areas_are_its_intersections_with_each_class(model, tmp_path):
    disc, corner, fold = shapely.Point(60, 70).buffer(41), shapely.box(100, 100, 150, 131), shapely.box(50, 0, 55, 144)
    regions = write_regions(
        tmp_path / "a.geojson",
        (disc, {"name": "=bed", "classification": {"name": "Region*"}}),
        (corner, {"classification": {"name": "Margin"}}),
        (fold, {"classification": {"name": "Ignore*"}}),
    )
    slide = write_slide(tmp_path / "a.tif", mosaic(HALVES))
    jaxkd.predict(model, slide, tmp_path / "out", annotations=regions, ratios=TSR)
    bed, margin = read_csv(tmp_path / "out" / "areas.csv")
    stroma, tumour = (((disc - fold) & shapely.box(x, 0, x + 72, 144)).area / SIDE**2 * CELL for x in (0, 72))
    assert (bed["region"], margin["region"], margin["tsr"]) == ("'=bed", "Margin", "0.0")
    found = [float(bed[key]) for key in ("mm2_stroma", "mm2_tumour", "tsr", "share_tumour", "coverage")]
    assert found == pytest.approx([stroma, tumour, *np.divide([stroma, tumour], stroma + tumour), 1], abs=1e-6)
    assert float(margin["region_mm2"]) == pytest.approx(44 * 31 / SIDE**2 * CELL, abs=1e-6)
    cells = read_csv(tmp_path / "out" / "a.csv")
    assert len(cells) < 36 and sum(float(row["counted"]) for row in cells) * CELL == pytest.approx(
        stroma + tumour + float(margin["tissue_mm2"]), rel=1e-3
    )
    write_regions(regions, (corner, {}))
    jaxkd.predict(model, slide, tmp_path / "out", annotations=regions)
    assert [row["region"] for row in read_csv(tmp_path / "out" / "areas.csv")] == ["unnamed"]
    with pytest.raises(jaxkd.Unfinished, match="lies off the slide"):
        jaxkd.predict(model, slide, tmp_path / "out", annotations=write_regions(regions, (disc.buffer(400), {})))


@pytest.mark.parametrize("at", [150, 190, 260])
def test_cells_on_the_tissues_edge_count_for_their_share_even_under_an_outline(tmp_path, at):
    pixels = making.on_glass(making.tissue("tumour", 8, 8), 1200, at)
    grid = Grid.over(Slide(write_slide(tmp_path / "a.tif", pixels)), (150, 150), MPP)
    places = in_reading_order((mask := find_tissue(grid)).tissue)
    assert len(places) * 150**2 > 1.3 * 768**2
    for region in None, shapely.box(at, at, at + 768, at + 768):
        assert counted(grid, mask, places, region).sum() * 150**2 == pytest.approx(768**2, rel=0.035)


def test_a_study_is_divided_between_machines_and_gathered_by_slide_and_patient(model, tmp_path, monkeypatch):
    for name, layout in {"a": HALVES, "b": np.full((2, 2), 1), "c": np.full((2, 2), 0)}.items():
        write_slide(tmp_path / f"{name}.tif", mosaic(layout))
    write_slide(tmp_path / "unscaled.tif", mosaic(HALVES), None)
    (table := tmp_path / "study.csv").write_text(
        "Slide;Patient ID;group;Diagnosis;Tissue type;Block;tiles\n"
        "a.tif;007;<b>arm;x;colon;1;9\nb.tif;007;;x;colon;2;9\nc.tif;8;=1;y;colon;1;9\n"
        "unscaled.tif;8;=1;y;colon;2;9\ngone.tif;9;b;y;colon;1;9\n"
    )
    out = tmp_path / "out"
    jaxkd.predict(model, table, out, part=(1, 2))
    assert [bool(row["problem"]) for row in read_csv(out / "areas.csv")] == [False] * 3 + [True] * 2
    with pytest.raises(jaxkd.Unfinished):
        jaxkd.predict(model, table, out, part=(2, 2))
    monkeypatch.setattr(cohort, "map_slide", None)
    assert jaxkd.predict(model, table, out, ratios=[TSR], part=(0, 1)) == [out / "areas.csv", out / "patients.csv"]
    slides, patients = read_csv(out / "areas.csv"), read_csv(out / "patients.csv")
    assert list(slides[0])[:8] == [
        "slide",
        "path",
        "patient",
        "group",
        "Diagnosis",
        "Tissue type",
        "Block",
        "tiles_given",
    ]
    assert [row["tsr"] for row in slides] == ["0.5", "1.0", "", "", ""] and "--mpp" in slides[4]["problem"]
    assert [(row["patient"], row["group"], row["slides"], row["tsr"]) for row in patients] == [
        ("007", "<b>arm", "2", "0.55"),
        ("8", "'=1", "1", ""),
        ("9", "b", "0", ""),
    ]
    assert "Block" not in patients[0] and patients[1]["problem"].startswith("unscaled: ")
    page = (out / "cohort.html").read_text()
    assert re.findall('<li><a href="#(.*?)"', page)[:2] == ["gone", "unscaled"]
    assert all((out / name).exists() for name in re.findall('src="(.*?)"', page)) and page.count("<img") == 3
    jaxkd.predict(model, table, out, turns=True, part=(0, 1))
    assert not any(row["tiles"] for row in read_csv(out / "areas.csv"))
    jaxkd.predict(model, tmp_path / "a.tif", out)
    assert [row["Block"] for row in read_csv(out / "areas.csv")] == ["1", "2", "1"]


def test_what_cannot_be_measured_is_refused_before_any_slide_is_mapped(finished, tmp_path, refused):
    command = "predict", finished[1], write_slide(tmp_path / "a.tif", mosaic(HALVES)), "--model-mpp=0.5"
    command += (f"--out={tmp_path / 'out'}",)
    for ratio in "stroma/tumour+stroma", "stroma/tumor", "stroma":
        assert "from: fat, stroma, tumour, tissue" in refused(*command, f"--ratio={ratio}")
    assert "coverage already" in refused(*command, "--ratio=Coverage=fat/tissue")
    assert "no part 3 of 2" in refused(*command, "--part=3/2") and not (tmp_path / "out" / "a.csv").exists()


@given(st.lists(st.text("ab8+/:- ", min_size=1, max_size=5).map("C{}d".format), min_size=3, max_size=3, unique=True))
def test_a_ratio_goes_by_the_classes_names_whatever_they_hold(names):
    a, b, c = names
    areas = dict(zip(names, (1.0, 3.0, 4.0), strict=True))
    assert parse_ratio(f"r = {a} / ({a} + {b.upper()})", names, names).of(areas) == 0.25
    assert parse_ratio(f"({b}+{c})/tissue", names, [a, c]).of(areas) == 7 / 5


def test_embeddings_are_those_of_the_tiles_at_their_coordinates(model, finished, tmp_path):
    pixels = mosaic([[2, -1, 1], [1, 1, 0]])
    slide = making.write_leica(tmp_path / "a.scn", pixels, 310, 205)
    written = jaxkd.embed(model, [slide, finished[0]], tmp_path / "out")
    with h5py.File(written[0]) as file:
        corners = file["coords"][:] - (310, 205)
        assert len(corners) == 5 and file["coords"].attrs["patch_size_level0"] == SIDE
        np.testing.assert_array_equal(file["features"], model.embed([pixels[y:, x:][:SIDE, :SIDE] for x, y in corners]))
    with h5py.File(written[1]) as file:
        np.testing.assert_array_equal(file["features"], model.embed(file["paths"].asstr()[:]))
        np.testing.assert_allclose(model.engine.head(file["features"][:]), model.predict(file["paths"].asstr()[:]))
    before = written[0].stat().st_mtime_ns
    assert cli.main(["embed", str(finished[1]), str(slide), f"--out={tmp_path / 'out'}", "--model-mpp=0.5"]) == 0
    assert written[0].stat().st_mtime_ns == before


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_a_slides_memory_is_freed_before_the_next_is_opened(model, tmp_path, name):
    tifffile.imwrite(tmp_path / name, mosaic(HALVES), tile=(32, 32))
    gc.collect()
    gc.disable()
    try:
        for number, command in enumerate([partial(jaxkd.predict, model), partial(jaxkd.embed, model), jaxkd.tile]):
            command(tmp_path / name, tmp_path / str(number), mpp=MPP)
            held = [each for each in gc.get_objects() if type(each) in (formats._Pyramid, formats._Tiff)]
            assert not [
                each for each in held if str(tmp_path) in str(getattr(each, "path", None) or each.file.filehandle.path)
            ]
    finally:
        gc.enable()
