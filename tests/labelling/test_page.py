"""The page in a real Chromium, and its server in a process of its own."""

import base64
import re
import socket
import urllib.error

import numpy as np
import pytest
from playwright.sync_api import expect

import jaxkd
from benchmarks.page import Server, chromium
from jaxkd.data import synthetic
from jaxkd.slides.cutting import slides_of
from tests import support
from tests.slides import making
from tests.support import read_csv

SCRIPT = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def flags(backbone, tmp_path):
    return [f"--out={tmp_path / 'out'}", *(f"--config.{key}={value}" for key, value in backbone.items())]


def tab(browser, server):
    page, origin = browser.new_page(viewport={"width": 1280, "height": 720}), server.address.rsplit("/", 2)[0]
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("dialog", lambda dialog: page.faults.append(dialog.message))
    page.on("request", lambda sent: sent.url.startswith((origin, "data:")) or page.faults.append(sent.url))
    page.goto(server.address)
    return page


def add_classes(page, *names):
    for name in names:
        page.fill("#adding input", name)
        page.keyboard.press("Enter")
        expect(page.locator(".pick[aria-pressed=true] .name")).to_have_text(name)


def counts(page, *expected):
    expect(page.locator(".pick .quiet")).to_have_text([re.compile(rf"^{each}\b") for each in expected])


def at(row, column):
    """On the screen, of a slide of 6×6 cells that has just been opened."""
    return 480 + (column - 2.5) * 109, 383 + (row - 2.5) * 109


def test_a_slide_is_labelled_outlives_a_kill_and_is_saved_as_it_was_shown(browser, flags, tmp_path):
    pixels, out = np.hstack([making.tissue(kind, 6, 3) for kind in ("stroma", "tumour")]), tmp_path / "out"
    making.write_slide(tmp_path / "slides" / "test.tif", pixels)
    (tmp_path / "slides" / "z<b>.svs").write_text("not a slide")
    command = tmp_path / "slides", "--size=96", *flags

    def labels():
        return {(int(row["y"]) // 96, int(row["x"]) // 96): row["label"] for row in read_csv(out / "labels.csv")}

    with Server(*command) as server:
        first = tab(browser, server)
        expect(first.locator("#welcome")).to_be_visible()
        expect(first.locator("#notices")).to_contain_text("Cannot be read: z<b>")
        add_classes(first, "=stroma", SCRIPT)
        first.mouse.click(*at(0, 5))
        first.keyboard.press("1")
        first.keyboard.press("b")
        first.mouse.move(*at(1, 0))
        first.mouse.down()
        first.mouse.move(*at(4, 0))
        first.mouse.up()
        counts(first, 4, 1)
        first.keyboard.press("e")
        first.mouse.click(*at(2, 0))
        counts(first, 3, 1)
        second = tab(browser, server)
        counts(second, 3, 1)
        second.keyboard.press("2")
        second.mouse.click(*at(5, 4))
        counts(first, 3, 2)
        first.reload()
        counts(first, 3, 2)
        first.keyboard.press("z")
        counts(second, 4, 2)
        expected = {(0, 5): SCRIPT, (5, 4): SCRIPT} | {(row, 0): "'=stroma" for row in range(1, 5)}
        assert labels() == expected
        server.process.kill()
        second.mouse.click(*at(3, 3))
        expect(second.locator("#saved")).to_have_text("Not saved")
        assert not first.faults + second.faults

    with Server(*command) as server:
        page = tab(browser, server)
        counts(page, 4, 2)
        assert labels() == expected
        page.locator("#classes li > button:last-child").last.click()
        page.fill("dialog [name=name]", "tumour")
        page.fill("dialog [name=colour]", "#123456")
        page.click("dialog .main")
        expect(page.locator(".pick .name").last).to_have_text("tumour")
        server.wait(lambda state: state["settled"])
        expect(page.locator("#meaning")).to_contain_text("by spatial blocks")
        page.mouse.move(*at(3, 4))
        expect(page.locator("#under")).to_have_text("The map: tumour")
        shown = server.ask("fields/0/map")
        page.click("#save")
        expect(page.locator("#result")).to_contain_text("maps/areas.csv")
        assert not page.faults
    saved = [row["predicted"].lstrip("'") for row in read_csv(out / "maps" / "test.csv")]
    assert saved == [shown["names"][own] for own in base64.b64decode(shown["classes"])]
    assert np.mean(np.equal(saved, (["=stroma"] * 3 + ["tumour"] * 3) * 6)) > 0.9
    assert jaxkd.load(out).colours["tumour"] == "#123456" and (out / "report.html").exists()


def test_a_gallery_asks_and_the_server_refuses_strangers(browser, flags, tmp_path):
    for number in range(30):
        kind = ("stroma", "tumour")[number % 2]
        support.save(tmp_path / "pool" / f"{number:02}.png", synthetic.texture(f"synthetic_{kind}", number))
    (tmp_path / "pool" / "30.png").write_text("not a tile")
    with Server(tmp_path / "pool", *flags) as server:
        page = tab(browser, server)
        add_classes(page, "stroma", "tumour")
        page.keyboard.press("a")
        asked, picture = [], page.locator("#question img")
        for turn in range(5):
            expect(picture).to_be_visible()
            page.wait_for_function("last => document.querySelector('#question').dataset.asked > last", arg=turn)
            asked.append(int(picture.get_attribute("src").split("/")[-2]))
            page.keyboard.press("s" if turn == 0 else str(1 + asked[-1] % 2))
        page.keyboard.press("c")
        for cell in sorted(set(range(30)) - set(asked))[-2:]:
            page.keyboard.press(str(1 + cell % 2))
            page.locator("#tiles button").nth(cell).click()
        expect(page.locator("#tiles .labelled")).to_have_count(6)
        rows = read_csv(tmp_path / "out" / "labels.csv")
        assert len(set(asked)) == 5 and [row["label"] for row in rows[:2]] == ["", ("stroma", "tumour")[asked[1] % 2]]
        assert not page.faults

        root, port = server.address.rsplit("/", 2)[0], int(server.address.split(":")[2].split("/")[0])
        for status, path, body, headers in [
            (403, f"{root}/api/state", None, {}),
            (403, f"{root}/{'x' * 32}/api/state", None, {}),
            (403, "api/state", None, {"Host": f"example.org:{port}"}),
            (403, "api/classes", {"name": "x"}, {"Origin": "http://example.org"}),
            (403, "api/classes", {"name": "x"}, {"Origin": "http://127.0.0.1:1"}),
            (415, "api/classes", {"name": "x"}, {"Content-Type": "text/plain"}),
            (404, "..%2Froutes.py", None, {}),
            (404, "api/fields/0/cells/31/small.jpg", None, {}),
            (404, "api/fields/1", None, {}),
            (400, "api/fields/0/labels", {"cells": 3}, {}),
            (409, "api/fields/0/labels", {"cells": [30], "label": "stroma"}, {}),
        ]:
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                server.fetch(path, body, **headers)
        assert server.fetch("api/state", Host="localhost:9999") and read_csv(tmp_path / "out" / "labels.csv") == rows
        with pytest.raises(ConnectionRefusedError):  # as it would not be, if it listened on every address
            socket.create_connection(("127.0.0.2", port))
        with pytest.raises(jaxkd.Refusal, match="Another run is using"):
            jaxkd.label(tmp_path / "pool", tmp_path / "out", browser=False)


def test_it_starts_from_outlines_and_what_is_erased_stays_so(flags, tmp_path):
    slide = making.write_slide(tmp_path / "a.tif", making.tissue("tumour", 2, 2))
    outlines = making.write_annotations(tmp_path / "a.geojson", ("tumour", [making.ring(0, 0, 8, 4)]))
    for expected in [[0, 0], [1, 0]], [[1, 0]]:
        with Server(slide, "--size=96", f"--annotations={outlines}", *flags) as server:
            server.wait(lambda state: state["pool"]["tiles"])
            assert server.ask("fields/0/map")["labels"] == expected and slides_of(tmp_path / "out" / "outlined")
            server.ask("fields/0/labels", {"cells": [0], "label": None})
