"""The figures of docs/labelling.md.

python -m benchmarks.labelling speed
python -m benchmarks.labelling answers TILES TRAIN_LIST TEST_LIST
"""

import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import jaxkd
from benchmarks.inputs import slide_file
from benchmarks.page import Server, chromium
from jaxkd.data.lists import listed
from jaxkd.data.sources import find_tiles
from jaxkd.support.tables import write_table

SLIDES, MAPPED_WHOLE, LABELS, ANSWERS = 20, 3, 500, 72
# From the click until the map that holds its label has been drawn.
_TIMED_CLICK = """([x, y]) => new Promise((resolve, reject) => {
  setTimeout(reject, 20000);
  const labels = () => document.body.dataset.shown.split(" ")[0], before = labels(), start = performance.now();
  new MutationObserver(() => labels() !== before && requestAnimationFrame(() => resolve(performance.now() - start)))
    .observe(document.body, { attributes: true });
  document.querySelector("#slide").dispatchEvent(new MouseEvent("click", { clientX: x, clientY: y, bubbles: true }));
})"""


def speed(folder: Path) -> None:
    """On copies of a synthetic slide with 30,000 cells of tissue, all of them in view."""
    for number in range(SLIDES):
        shutil.copyfile(slide_file(27_000, 0.5, 0.93), folder / f"{number:02}.tif")
    random = np.random.default_rng(0)
    with chromium() as browser:
        page, start = browser.new_page(viewport={"width": 1280, "height": 720}), time.monotonic()
        with Server(*sorted(folder.iterdir()), f"--out={folder / 'out'}") as server:
            page.goto(server.address)
            page.wait_for_selector(".tissue:has(img):not(:has(img:not(.leaflet-tile-loaded)))", state="attached")
            print(f"The slide is on screen after {time.monotonic() - start:.1f} s.", flush=True)
            cells = np.c_[np.divmod(random.choice(170**2, LABELS, replace=False), 170)] @ (
                server.ask("fields/0")["shape"][1],
                1,
            )
            for number, own in enumerate(np.array_split(cells, 8)):
                server.ask("classes", {"name": f"class {number}"})
                server.ask("fields/0/labels", {"cells": own.tolist(), "label": f"class {number}"})
            state = server.wait(lambda state: state["settled"], 3600)
            print(f"{state['embedded'][1]} cells and {state['accuracy']['labels']} labels.", flush=True)
            page.wait_for_timeout(1000)
            times = []
            for pause in random.uniform(0.5, 3, 30):  # so that most come while a head is being solved or applied
                times.append(page.evaluate(_TIMED_CLICK, random.uniform((200, 80), (750, 650)).tolist()) / 1000)
                page.wait_for_timeout(1000 * pause)
            print(f"From a click to the map: {np.median(times):.2f} s in the median, and {max(times):.2f} s at worst.")
            start = time.monotonic()
            server.wait(lambda state: state["settled"])
            print(f"The map is final {time.monotonic() - start:.0f} s after the last.", flush=True)
            for number in range(1, SLIDES):
                page.select_option("#fields", str(number))
                enough = state["embedded"][1] if number < MAPPED_WHOLE else 1
                server.wait(
                    lambda now, n=number, enough=enough: now["current"] == n and (now["embedded"] or [0])[0] >= enough
                )
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
                print(f"Peak memory after {number + 1} slides: {int(peak) * 1024 / 1e9:.2f} GB", flush=True)


def answers(folder: Path, source: str, train_list: str, test_list: str) -> None:
    """The page is given the training half with no labels, and its questions are answered by key."""
    tiles = find_tiles(source)
    pool, test = ([tiles[row] for row in listed(tiles, each)] for each in (train_list, test_list))
    classes = sorted({tile.label for tile in pool})
    write_table(folder / "pool.csv", ["path"], ([tile.path] for tile in pool))
    with chromium() as browser, Server(folder / "pool.csv", f"--out={folder / 'out'}") as server:
        for name in classes:
            server.ask("classes", {"name": name})
        server.wait(lambda state: state["pool"]["whole"])
        page = browser.new_page()
        page.goto(server.address)
        page.wait_for_selector(".pick")
        page.keyboard.press("a")
        for turn in range(ANSWERS):
            page.wait_for_function("turn => document.querySelector('#question').dataset.asked > turn", arg=turn)
            cell = int(page.get_attribute("#question img", "src").split("/")[-2])
            page.keyboard.press(str(1 + classes.index(pool[cell].label)))
        server.wait(lambda state: sum(each["count"] for each in state["classes"]) == ANSWERS)
        page.click("#save")
        server.wait(lambda state: "problems" in state["saving"])
    right = np.equal(jaxkd.load(folder / "out").classify(tile.path for tile in test), [tile.label for tile in test])
    print(f"{ANSWERS} answers: {right.mean():.2%} of {len(test)} test tiles.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "answers": answers}[sys.argv[1]](Path(scratch), *sys.argv[2:])
