"""The figures of docs/study.md.

python -m benchmarks.study regions MODEL TILES TEST_LIST
python -m benchmarks.study cohort MODEL
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
import tifffile

import jaxkd
from benchmarks.inputs import stained_image
from benchmarks.page import chromium
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.lists import listed
from jaxkd.data.sources import find_tiles
from jaxkd.slides import mapping
from jaxkd.slides.options import Options
from jaxkd.slides.reading import Slide
from jaxkd.slides.study import Study
from jaxkd.support.tables import read_table, write_table

SIDE, ACROSS, MPP, MOSAICS = 150, 16, 0.495, 12
TSR = "tsr=02_STROMA/(01_TUMOR+02_STROMA)"


def regions(folder: Path, model_folder: str, source: str, test_list: str) -> None:
    """Mosaics of test tiles, each with a strip of glass and a ragged region that runs over it.

    Every second one is moved off the grid, so that its cells are mixed and the tissue's edge runs through them.
    """
    model, found = dataclasses.replace(jaxkd.load(model_folder), mpp=MPP), find_tiles(source)
    by_class = [[found[row] for row in listed(found, test_list) if found[row].label == name] for name in model.classes]
    study, random = Study.of(model.classes, model.is_tissue, [TSR]), np.random.default_rng(0)
    for number in range(MOSAICS):
        stroma, shift = random.uniform(0.1, 0.9), int(number % 2 * random.integers(30, 120))
        chances = [0.7 * (1 - stroma), 0.7 * stroma, *[0.06] * 5, 0]
        layout = random.choice(8, (ACROSS // 2,) * 2, p=chances).repeat(2, 0).repeat(2, 1)[:, :-3]
        pixels = np.full((ACROSS * SIDE, ACROSS * SIDE, 3), 240, np.uint8)
        mosaic = np.vstack([np.hstack([random.choice(by_class[own]).pixels() for own in row]) for row in layout])
        pixels[:, shift : shift + mosaic.shape[1]] = mosaic
        tifffile.imwrite(path := folder / f"{number}.tif", pixels, tile=(256, 256))
        angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        region = shapely.Polygon(
            (1300, 1200) + random.uniform(800, 1080, (40, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        )
        top, left = SIDE * np.indices(layout.shape)
        inside = shapely.area(
            shapely.intersection(region, shapely.box(left + shift, top, left + shift + SIDE, top + SIDE))
        )
        truth = np.bincount(layout.ravel(), inside.ravel(), 8) * MPP**2 / 1e6
        mapped = mapping.map_slide(model, mapping.grid_for(model, Slide(path, MPP)), Options(), {"bed": region})
        rows, columns = mapped.places.T
        own = layout[rows, np.clip(columns - (shift > SIDE / 2), 0, layout.shape[1] - 1)]
        given = mapping.measure(model, mapped._replace(verdicts=Verdicts.of(np.eye(8)[own])), region)
        errors = np.array(list(given["areas"].values()))[truth > 0] / truth[truth > 0] - 1
        worst = np.abs(errors).argmax()
        name, points = np.array(model.classes)[truth > 0][worst], np.abs(errors * truth[truth > 0]).max() / truth.sum()
        tsr, true = study.measured([mapping.measure(model, mapped, region)])["tsr"], truth[1] / truth[:2].sum()
        print(
            f"moved {shift:3} px | classes given: tissue {given['tissue_mm2'] / truth.sum() - 1:+.2%}, worst class "
            f"{errors[worst]:+.2%} ({name}), and by {points:.2%} of the tissue | "
            f"the model: ratio {tsr:.3f} for {true:.3f} ({tsr - true:+.3f})",
            flush=True,
        )


def cohort(folder: Path, model: str) -> None:
    """Slides of 16 cells. One is broken, and one does not say its µm/px."""
    scale = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "CENTIMETER"}
    for number in range(200):
        pixels = stained_image(600, 600, 3 * number, 7 * number)
        tifffile.imwrite(folder / f"{number}.tif", pixels, tile=(256, 256), **(scale if number != 5 else {}))
    (folder / "9.tif").write_text("broken")

    def start(count: int, out: str) -> subprocess.Popen:
        write_table(folder / "study.csv", ["path", "patient"], ([f"{n}.tif", f"p{n // 2}"] for n in range(count)))
        command = ["-m", "jaxkd", "predict", model, folder / "study.csv", f"--out={folder / out}", f"--model-mpp={MPP}"]
        fresh = os.environ | {"JAXKD_CACHE": str(folder / f"{out}.cache")}
        return subprocess.Popen([sys.executable, *command], env=fresh, stderr=subprocess.DEVNULL)

    def areas(out: str) -> list[dict[str, str]]:
        return [row for _, row in read_table(folder / out / "areas.csv")]

    for count in (20, 200):
        began, usage = time.monotonic(), os.wait4(start(count, str(count)).pid, 0)[2]
        failed = [row["slide"] for row in areas(str(count)) if row["problem"]]
        print(f"{count} slides: {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB; failed: {failed}")
    killed = start(200, "killed")
    while len(list(folder.glob("killed/*.png"))) < 150:
        time.sleep(0.1)
    killed.kill()
    killed.wait()
    began, _ = time.monotonic(), start(200, "killed").wait()
    print(f"Killed at 150: {time.monotonic() - began:.1f} s more; the same table: {areas('killed') == areas('200')}")
    with chromium() as browser:
        (page := browser.new_page()).goto((folder / "200" / "cohort.html").as_uri())
        print("The page loads in", json.dumps(page.evaluate("Math.round(performance.now())")), "ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"regions": regions, "cohort": cohort}[sys.argv[1]](Path(scratch), *sys.argv[2:])
