import dataclasses
import json
import shutil
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jaxkd
from jaxkd import cli
from jaxkd.data.colours import palette
from jaxkd.slides import cohort, formats, reading
from jaxkd.slides.grid import Grid
from jaxkd.slides.tissue import find_tissue
from tests import support
from tests.slides import making
from tests.slides.making import MPP, NAMES, SIDE, mosaic, write_slide
from tests.support import read_csv

LAYOUT = np.array([[2, 2, 1, -1, -1], [2, 1, 1, -1, 0], [1, 1, -1, -1, 0]])


@pytest.fixture(scope="module")
def model(finished):
    return dataclasses.replace(jaxkd.load(finished[1]), mpp=MPP)


def layout_of(table, side=SIDE, x=0, y=0):
    found = np.full(LAYOUT.shape, -1)
    for row in read_csv(table):
        assert row["width"] == row["height"] == str(side)
        found[(int(row["y"]) - y) // side, (int(row["x"]) - x) // side] = NAMES.index(row["predicted"])
    return found


def test_a_map_is_its_tiles_predictions_in_every_file(model, tmp_path):
    pixels = mosaic(LAYOUT)
    jaxkd.predict(model, write_slide(tmp_path / "a.tif", pixels), tmp_path / "out")
    rows = read_csv(tmp_path / "out" / "a.csv")
    assert list(rows[0])[:8] == ["x", "y", "width", "height", "predicted", *(f"prob_{name}" for name in NAMES)]
    np.testing.assert_array_equal(layout_of(tmp_path / "out" / "a.csv"), LAYOUT)
    alone = model.predict([pixels[int(row["y"]) :, int(row["x"]) :][:SIDE, :SIDE] for row in rows])
    np.testing.assert_allclose([float(row["prob_fat"]) for row in rows], alone[:, 0], atol=1e-5)
    np.testing.assert_allclose([float(row["confidence"]) for row in rows], alone.max(1), atol=1e-5)

    features = json.loads((tmp_path / "out" / "a.geojson").read_text())["features"]
    assert len({uuid.UUID(each["id"]) for each in features}) == len(rows)
    assert features[2]["geometry"] == {"type": "Polygon", "coordinates": [making.ring(2, 0, 3, 1)]}
    assert features[2]["properties"]["measurements"].pop("unfamiliar") == int(rows[2]["unfamiliar"])
    assert features[2]["properties"] == {
        "objectType": "tile",
        "classification": {"name": "stroma", "color": list(palette(NAMES, {})[1])},
        "measurements": pytest.approx({f"prob_{name}": p for name, p in zip(NAMES, alone[2], strict=True)}, abs=1e-4),
    }
    (areas,) = read_csv(tmp_path / "out" / "areas.csv")
    assert float(areas["mm2_stroma"]) == pytest.approx(5 * (SIDE * MPP / 1000) ** 2)
    assert float(areas["coverage"]) == pytest.approx(10 / 15)


@pytest.mark.parametrize("levels", [(1,), (1, 2, 8)])
def test_a_finer_scan_is_resampled_and_keeps_its_own_coordinates(model, tmp_path, levels):
    slide = write_slide(tmp_path / "a.tif", mosaic(LAYOUT).repeat(2, 0).repeat(2, 1), MPP / 2, levels)
    jaxkd.predict(model, slide, tmp_path / "out")
    np.testing.assert_array_equal(layout_of(tmp_path / "out" / "a.csv", 2 * SIDE), LAYOUT)


@pytest.mark.parametrize(("name", "mpp"), [("a.png", None), ("a.jpg", 352.8), ("a.tif", 352.8), ("a.tiled.tif", None)])
def test_plain_images_work_and_a_scale_is_never_guessed(model, tmp_path, name, mpp):
    pixels, path = mosaic(LAYOUT).repeat(5, 0).repeat(5, 1), tmp_path / name
    if "tiled" in name:
        write_slide(path, pixels, None)
    else:
        Image.fromarray(pixels).save(path, **({"dpi": (72, 72)} if mpp else {}))
    with pytest.raises(jaxkd.Unfinished, match=r"353 µm/px is not plausible.*--mpp" if mpp else r"not say.*--mpp"):
        jaxkd.predict(model, path, tmp_path / "out")
    jaxkd.predict(model, path, tmp_path / "out", mpp=MPP / 5)
    found = layout_of(tmp_path / "out" / f"{path.stem}.csv", 5 * SIDE)
    np.testing.assert_array_equal(found[LAYOUT >= 0], LAYOUT[LAYOUT >= 0])


def test_limits_and_a_model_with_no_scale_are_refused(finished, model, tmp_path, refused, monkeypatch):
    slide, out = write_slide(tmp_path / "a.tif", mosaic(LAYOUT)), f"--out={tmp_path / 'out'}"
    assert "--model-mpp" in refused("predict", finished[1], slide, out)
    assert "too coarse" in refused("predict", finished[1], slide, out, "--model-mpp=0.1")
    assert cli.main(["predict", str(finished[1]), str(slide), out, "--model-mpp=0.5"]) == 0
    monkeypatch.setattr(formats, "MOST_PLAIN_PIXELS", 1000)
    with pytest.raises(jaxkd.Refusal, match="past the limit"):
        jaxkd.predict(model, support.save(tmp_path / "b.png", mosaic(LAYOUT)), tmp_path / "out", MPP, "slide")


def test_a_marker_in_each_corner_stays_there(model, tmp_path):
    pixels = np.full((10 * SIDE + 17, 29 * SIDE + 20, 3), 243, np.uint8)
    for corner in np.s_[:SIDE, :SIDE], np.s_[:SIDE, -SIDE:], np.s_[-SIDE:, :SIDE], np.s_[-SIDE:, -SIDE:]:
        pixels[corner] = support.image(0, support.COLOURS["tumour"])
    jaxkd.predict(model, write_slide(tmp_path / "a.tif", pixels), tmp_path / "out")
    last = read_csv(tmp_path / "out" / "a.csv")[-1]
    assert list(last.values())[:5] == [str(29 * SIDE), str(10 * SIDE), "20", "17", "tumour"]
    overlay = np.asarray(Image.open(tmp_path / "out" / "a.png"), float)[: pixels.shape[0], : pixels.shape[1]]
    grey = np.asarray(Image.fromarray(pixels).convert("L"), float)[..., None]
    for place in (4, 4), (4, -5), (-5, 4), (-5, -5):
        np.testing.assert_allclose(overlay[place], 0.45 * grey[place] + 0.55 * np.array(palette(NAMES, {})[2]), atol=12)
    np.testing.assert_allclose(overlay[3 * SIDE : -3 * SIDE], 243, atol=1)


def test_geojson_counts_from_the_bounds_and_the_table_from_level_0(model, tmp_path):
    jaxkd.predict(model, making.write_leica(tmp_path / "a.scn", mosaic(LAYOUT), 310, 205), tmp_path / "out")
    np.testing.assert_array_equal(layout_of(tmp_path / "out" / "a.csv", x=310, y=205), LAYOUT)
    first = json.loads((tmp_path / "out" / "a.geojson").read_text())["features"][0]
    assert first["geometry"]["coordinates"] == [making.ring(0, 0, 1, 1)]


def test_a_corrupt_tile_is_marked_and_the_rest_is_done(model, tmp_path):
    slide = write_slide(tmp_path / "a.tif", mosaic(np.full((6, 6), 2)), levels=(1,))
    making.damage(slide, 0)
    with pytest.raises(jaxkd.Unfinished, match="damaged at 4 tile"):
        jaxkd.predict(model, slide, tmp_path / "out")
    rows = read_csv(tmp_path / "out" / "a.csv")
    assert [number for number, row in enumerate(rows) if "missing" in row["problem"]] == [0, 1, 6, 7]
    assert [row["predicted"] for row in rows].count("tumour") == 32


def test_the_mask_keeps_all_tissue_and_fat_and_no_glass(model, tmp_path):
    def mask(pixels):
        return find_tissue(Grid.over(reading.Slide(write_slide(tmp_path / "a.tif", pixels)), (150, 150), MPP))[0]

    assert mask(support.image(0, size=(450, 450))).all()
    for lamp in (243, 243, 243), (190, 188, 196), (250, 240, 225):
        glass = np.clip(np.random.default_rng(0).normal(lamp, 3, (750, 750, 3)), 0, 255).astype(np.uint8)
        assert not mask(glass).any()
    for wall in 70, 280, 470, 680:  # 2 µm thick, around fat cells that are wider than a tile
        glass[wall : wall + 4] = glass[:, wall : wall + 4] = (215, 160, 195)
    assert mask(glass).all()
    jaxkd.predict(model, write_slide(tmp_path / "glass.tif", mosaic([[-1, -1]] * 2)), tmp_path / "out")
    assert read_csv(tmp_path / "out" / "glass.csv") == []
    assert float(read_csv(tmp_path / "out" / "areas.csv")[0]["tissue_mm2"]) == 0


def test_a_cohort_skips_what_is_done_and_survives_a_bad_slide(model, tmp_path, monkeypatch):
    slides, mapped, usual = tmp_path / "slides", [], cohort.write_map
    for name in "one/he.tif", "two/he.tif", "=c.tif":
        write_slide(slides / name, mosaic(LAYOUT))
    (slides / "bad.svs").write_bytes(b"not a slide")
    monkeypatch.setattr(cohort, "write_map", lambda *given: mapped.append(given[3]) or usual(*given))
    for _ in range(2):
        with pytest.raises(jaxkd.Unfinished, match=r"bad\.svs cannot be read"):
            jaxkd.predict(model, slides, slides / "maps")
    assert mapped == ["=c", "one_he", "two_he"] and not (slides / "maps" / "predictions.csv").exists()
    table = read_csv(slides / "maps" / "areas.csv")
    assert [(row["slide"], row["tiles"]) for row in table] == [
        ("'=c", "10"),
        ("bad", ""),
        ("one_he", "10"),
        ("two_he", "10"),
    ]
    jaxkd.predict(dataclasses.replace(model, classes=("a", "b", "c")), slides / "=c.tif", slides / "maps")
    assert mapped[3:] == ["=c"] and len(read_csv(slides / "maps" / "areas.csv")) == 1


def test_a_users_files_and_another_slides_map_are_never_overwritten(model, tmp_path):
    slide = write_slide(tmp_path / "a.tif", mosaic(LAYOUT))
    (tmp_path / "a.geojson").write_text("mine")
    with pytest.raises(jaxkd.Unfinished, match="no record of writing it"):
        jaxkd.predict(model, slide, tmp_path)
    assert (tmp_path / "a.geojson").read_text() == "mine"
    jaxkd.predict(model, slide, tmp_path / "out")
    with pytest.raises(jaxkd.Unfinished, match="another slide called a"):
        jaxkd.predict(model, write_slide(tmp_path / "other" / "a.tif", mosaic(LAYOUT.T)), tmp_path / "out")
    jaxkd.predict(model, [slide, tmp_path / "other" / "a.tif"], tmp_path / "out")
    assert [row["slide"] for row in read_csv(tmp_path / "out" / "areas.csv")] == ["a", "other_a"]
    (tmp_path / "out" / "a.geojson").write_text("corrected")
    (tmp_path / "moved").mkdir()
    slide = shutil.move(slide, tmp_path / "moved")
    jaxkd.predict(model, slide, tmp_path / "out")
    (tmp_path / "out" / "a.csv").write_text("annotated")
    with pytest.raises(jaxkd.Unfinished, match="has been edited"):
        jaxkd.predict(model, slide, tmp_path / "out", turns=True)
    assert (tmp_path / "out" / "corrected" / "a.1.geojson").read_text() == "corrected"
    (tmp_path / "areas.csv").write_text("slide,area")
    with pytest.raises(jaxkd.Refusal, match="has been edited"):
        jaxkd.predict(model, slide, tmp_path)


@given(st.integers(5, 200), st.integers(5, 200), st.integers(7, 60), st.floats(0.2, 1.5))
def test_cells_cover_a_slide_exactly_and_tiles_stay_inside_it(tmp_path_factory, height, width, stride, mpp):
    path = support.save(tmp_path_factory.mktemp("slide") / "a.png", support.image(0, size=(height, width)))
    grid, covered = Grid.over(reading.Slide(path, mpp), (SIDE, 30), MPP, stride), np.zeros((height, width), int)
    for place in np.ndindex(grid.shape):
        cell, box = grid.cells(*place), grid.tile_box(*place)
        covered[cell.y : cell.y + cell.height, cell.x : cell.x + cell.width] += 1
        assert (
            0 <= box.x <= cell.x + cell.width // 2 <= box.x + box.width <= width and 0 <= box.y <= height - box.height
        )
    assert (covered == 1).all() and grid.tile(box).shape == (SIDE, 30, 3) and find_tissue(grid)[0].all()
