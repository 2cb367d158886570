import numpy as np
import pytest
from PIL import Image

import jaxkd
from jaxkd import cli
from jaxkd.data.sources import find_tiles
from tests import support
from tests.slides import making
from tests.slides.making import MPP, SIDE, mosaic, ring, write_annotations, write_slide

HALVES = np.repeat([[1, 1, 1, 2, 2, 2]], 6, 0)
OUTLINES = ("stroma", [ring(0, 0, 3, 6)]), ("tumour", [ring(3, 0, 6, 6)])


def places(folder):
    return sorted((tile.place[0] // SIDE, tile.place[1] // SIDE) for tile in find_tiles(folder))


def test_tissue_tiles_are_the_slides_own_pixels(tmp_path):
    pixels = mosaic([[2, -1, 1], [-1, -1, 0]])
    written = jaxkd.tile(write_slide(tmp_path / "a.tif", pixels), tmp_path / "pool", SIDE)
    assert places(tmp_path / "pool") == [(0, 0), (2, 0), (2, 1)] and written[2].name == "a__x48_y24_mpp0.5.png"
    np.testing.assert_array_equal(Image.open(written[2]), pixels[24:, 48:])


@pytest.mark.parametrize("corner", [(0, 0), (10 * SIDE, 5 * SIDE)])
def test_polygons_multipolygons_and_holes_become_class_folders(tmp_path, corner):
    slide = making.write_leica(tmp_path / "a.scn", mosaic(HALVES), *corner)
    outlines = write_annotations(
        tmp_path / "a.geojson",
        ("stroma", [ring(0, 0, 3, 3), ring(1, 1, 2, 2)]),
        ("../Tumor: G1", [ring(4, 0, 6, 1.5)], [ring(5, 5, 6, 6)], [ring(2, 2, 3, 3)]),
        (None, [ring(0, 0, 6, 6)]),
    )
    jaxkd.tile(slide, tmp_path / "out", SIDE, annotations=outlines)
    found = {
        each.name: (np.array(places(each)) - np.array(corner) // SIDE).tolist()
        for each in (tmp_path / "out").glob("*/")
    }
    assert found == {
        "stroma": [[0, 0], [0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]],  # not the hole, nor what both claim
        "_._Tumor_ G1": [[4, 0], [5, 0], [5, 5]],
    }


def test_training_on_cut_tiles_holds_out_slides_and_keeps_the_scale(tmp_path):
    for number, factor in enumerate((1, 2, 1)):
        pixels = np.roll(mosaic(HALVES), number, 0).repeat(factor, 0).repeat(factor, 1)
        write_slide(tmp_path / "slides" / f"s{number}.tif", pixels, MPP / factor)
        outlines = [(name, [(factor * np.array(polygon[0])).tolist()]) for name, polygon in OUTLINES]
        write_annotations(tmp_path / "notes" / f"s{number}{'.tif' * (factor - 1)}.geojson", *outlines)
    arguments = ["tile", tmp_path / "slides", "--annotations", tmp_path / "notes", "--out", tmp_path / "out"]
    assert cli.main([*map(str, arguments), f"--size={SIDE}", "--most=10"]) == 0
    dataset = support.dataset(tmp_path / "out")
    trained, tested = ({tile.group for tile in dataset.tiles(side)} for side in ("train", "test"))
    assert trained | tested == {"s0", "s1", "s2"} and not trained & tested
    assert dataset.store.scale.mpp == MPP and dataset.store.sizes == {(SIDE, SIDE): 60}


def test_one_slide_is_split_by_blocks_and_said_to_be(tmp_path):
    outlines = write_annotations(tmp_path / "any name.geojson", *OUTLINES)
    jaxkd.tile(write_slide(tmp_path / "a.tif", mosaic(HALVES)), tmp_path / "out", SIDE, annotations=outlines)
    dataset = support.dataset(tmp_path / "out")
    assert 14 <= dataset.counts["test"] <= 22 and "share the groups a" in dataset.notes[-1]


def test_what_would_mislead_training_is_refused(tmp_path, refused):
    slide, out = write_slide(tmp_path / "a.tif", mosaic(HALVES)), f"--out={tmp_path / 'out'}"
    outlines = write_annotations(tmp_path / "a.geojson", *OUTLINES)
    given = "tile", slide, out, f"--size={SIDE}", f"--annotations={outlines}"
    for _ in range(2):
        assert cli.main(list(map(str, given))) == 0
    assert "tiles of 24 px at 0.5" in refused(*given, "--target-mpp=1")
    write_annotations(outlines, ("fat", [ring(0, 0, 0.5, 0.5)]))
    assert "no classified area" in refused(*given)
    outlines.write_text('{"features": [3]}')
    assert "not GeoJSON" in refused(*given)
    support.save(tmp_path / "out" / "tumour" / "b__x0_y0_mpp0.25.png", support.image(0))
    assert "Tiles at 0.25 µm/px are scaled to 0.5" in support.dataset(tmp_path / "out").notes[0]


def test_cutting_again_keeps_a_users_changes_and_another_slide_of_that_name(tmp_path):
    first, second = (
        write_slide(tmp_path / name / "he.tif", mosaic(np.full((2, 2), n))) for n, name in enumerate("ab", 1)
    )
    jaxkd.tile(first, tmp_path / "out", SIDE)[0].unlink()
    with pytest.raises(jaxkd.Unfinished, match="another slide called he"):
        jaxkd.tile(second, tmp_path / "out", SIDE)
    jaxkd.tile([first, second], tmp_path / "out", SIDE)
    assert [tile.group for tile in find_tiles(tmp_path / "out")] == ["b_he"] * 4 + ["he"] * 3
    for name in "he.geojson", "old/he.geojson":
        write_annotations(tmp_path / "notes" / name, *OUTLINES)
    with pytest.raises(jaxkd.Refusal, match="could each be"):
        jaxkd.tile(first, tmp_path / "more", SIDE, annotations=tmp_path / "notes")


def test_a_slide_that_was_scanned_again_is_cut_again(tmp_path):
    for kind in (1, 2):
        pixels = mosaic(np.full((2, 2), kind))
        written = jaxkd.tile(write_slide(tmp_path / "a.tif", pixels), tmp_path / "out", SIDE)
        np.testing.assert_array_equal(Image.open(written[0]), pixels[:SIDE, :SIDE])
