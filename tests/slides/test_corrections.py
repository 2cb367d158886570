import json
import uuid

import numpy as np
import pytest
from PIL import Image

import jaxkd
from jaxkd import cli
from jaxkd.data.sources import find_tiles
from jaxkd.slides import qupath
from jaxkd.slides.formats import Box
from tests import support
from tests.slides import making
from tests.slides.making import SIDE, mosaic, ring, write_annotations, write_slide

HALVES = np.repeat([[1, 1, 1, 2, 2, 2]], 6, 0)


def labels(folder):
    return {(tile.place[0] // SIDE, tile.place[1] // SIDE): tile.label for tile in find_tiles(folder)}


def reclassify(path, changes):
    content = json.loads(path.read_text())
    for number, name in changes.items():
        content["features"][number]["properties"]["classification"] = name and {"name": name}
    path.write_text(json.dumps(content))


def test_a_round_of_correcting_is_three_commands_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_slide(tmp_path / "a.tif", mosaic(HALVES))
    write_annotations(tmp_path / "a.geojson", ("stroma", [ring(0, 0, 3, 3)]), ("tumour", [ring(3, 0, 6, 3)]))
    again = (
        ["train", support.CONFIG, "--config.data.path=tiles", "--workdir=run"],
        ["predict", "run", "a.tif", "--out=maps"],
    )
    for command in ["tile", "a.tif", "--annotations=a.geojson", f"--size={SIDE}", "--out=tiles"], *again:
        assert cli.main(command) == 0
    first, before = jaxkd.load("run").digest, labels(tmp_path / "tiles")
    reclassify(cells := tmp_path / "maps" / "a.geojson", {0: "Tumour", 30: "tumour", 31: None})
    corrected = cells.read_text()
    for command in ["tile", "a.tif", "--annotations=maps", "--out=tiles"], *again:
        assert cli.main(command) == 0
    assert labels(tmp_path / "tiles") == before | {(0, 0): "tumour", (0, 5): "tumour"}
    assert jaxkd.load("run/earlier/1").digest == first != jaxkd.load("run").digest
    assert (tmp_path / "maps" / "corrected" / "a.1.geojson").read_text() == corrected != cells.read_text()
    jaxkd.tile("a.tif", "tiles", annotations="a.geojson")
    assert labels(tmp_path / "tiles")[0, 0] == "tumour"
    assert jaxkd.tile("a.tif", "tiles", annotations="maps") == []


@pytest.mark.parametrize("export", ["new ids", "no measurements", "listed measurements", "as annotations"])
def test_untouched_cells_are_never_labels_however_they_are_exported(tmp_path, export):
    bounds, chances = Box(0, 0, 99, 99), {"prob_a:b": 0.5, "prob_c": 0.5, "prob_d": 0}
    qupath.write_tiles(
        path := tmp_path / "a.geojson", bounds, [(Box(x, 0, 9, 9), "a:b", (0, 0, 0), chances) for x in (0, 9)]
    )
    features = json.loads(path.read_text())["features"]
    for feature, classification in zip(features, ({"names": ["a", "b"]}, {"name": "d"}), strict=True):
        told = feature["properties"]
        told["classification"] = classification
        if export == "no measurements":
            del told["measurements"]
        else:
            feature["id"] = str(uuid.uuid4())
        if export == "listed measurements":
            told["measurements"] = [{"name": name, "value": value} for name, value in chances.items()]
        told["objectType"] = "annotation" if export == "as annotations" else "tile"
    path.write_text(json.dumps(features))
    outlines, cells, *_ = qupath.read_labels(path, bounds)
    assert not outlines and [(cell.label, Box.around(cell.area)) for cell in cells] == [("d", Box(9, 0, 9, 9))]


@pytest.mark.parametrize("cut_by", ["this release", "0.4.0"])
def test_more_outlines_add_tiles_and_keep_those_moved_or_deleted(tmp_path, cut_by):
    slide, out, outlines = write_slide(tmp_path / "a.tif", mosaic(HALVES)), tmp_path / "out", tmp_path / "a.geojson"
    first = jaxkd.tile(slide, out, SIDE, annotations=write_annotations(outlines, ("stroma", [ring(0, 0, 3, 1)])))
    first[0].unlink()
    (out / "fat").mkdir()
    first[1].rename(out / "fat" / first[1].name)
    if cut_by == "0.4.0":
        (out / ".a.cut.json").unlink()
        records = json.loads((out / ".slides.json").read_text())
        records["a"]["how"] = [None, None, jaxkd.slides.finding.fingerprint(outlines)]
        (out / ".slides.json").write_text(json.dumps(records))
        jaxkd.tile(slide, out, annotations=outlines)
    write_annotations(outlines, ("stroma", [ring(0, 0, 3, 1)]), ("tumour", [ring(3, 0, 4, 1)]))
    jaxkd.tile(slide, out, annotations=outlines)
    assert labels(out) == {(1, 0): "fat", (2, 0): "stroma", (3, 0): "tumour"}
    jaxkd.tile(slide, out, annotations=write_annotations(outlines, ("tumour", [ring(0, 0, 3, 1)])))
    assert labels(out) == {(1, 0): "fat", (2, 0): "tumour", (3, 0): "tumour"}


def test_suggestions_from_a_slide_are_shown_in_place_and_come_back_from_qupath(backbone, tmp_path):
    pixels = np.hstack([making.tissue(kind, 3, 2) for kind in ("stroma", "tumour")])
    slide, config = write_slide(tmp_path / "a.tif", pixels), jaxkd.load_config("fewshot", backbone)
    (table := tmp_path / "slides.csv").write_text("path,patient\na.tif,p1\n")
    picks = jaxkd.suggest(table, 4, tmp_path / "one", config=config, size=96)
    rows = support.read_csv(tmp_path / "one" / "suggestions.csv")
    assert [row["path"] for row in rows] == picks and {row["group"] for row in rows} == {"p1"}
    x, y = int(rows[0]["x"]), int(rows[0]["y"])
    np.testing.assert_array_equal(Image.open(picks[0]), pixels[y : y + 96, x : x + 96])
    middle = np.asarray(Image.open(tmp_path / "one" / "suggestions.png"))[34:434, 8:408][140:260, 140:260]
    assert middle.mean((0, 1)) == pytest.approx(pixels[y : y + 96, x : x + 96].mean((0, 1)), abs=4)
    reclassify(tmp_path / "one" / "a.geojson", {0: "stroma"})
    (cut,) = jaxkd.tile(slide, tmp_path / "tiles", 96, annotations=tmp_path / "one")
    assert picks[0].endswith(cut.name)
    later = jaxkd.suggest(slide, 8, tmp_path / "two", [tmp_path / "one" / "suggestions.csv"], config=config)
    assert len({path.rpartition("/")[2] for path in picks + later}) == 12
