"""Users' files, commands that run at once, and the cache."""

import concurrent.futures
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import jaxkd
from jaxkd.data.sources import find_tiles
from jaxkd.support import cache, guard
from tests import support
from tests.slides.making import MPP, tissue, write_slide


def test_one_changed_byte_of_a_large_file_is_noticed(tmp_path):
    content = bytearray(5_000_000)
    for _ in range(2):
        with guard.output(tmp_path / "a") as draft:
            draft.write_bytes(content)
    content[100_001] = 1
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(jaxkd.Refusal, match="has been edited"), guard.output(tmp_path / "a") as draft:
        draft.write_bytes(b"new")
    assert (tmp_path / "a").read_bytes() == content


@pytest.mark.parametrize("name", ["table.csv", "table.md", "accuracy.png", "report.html", "a.onnx", "suggestions.png"])
def test_no_command_writes_over_a_users_file(finished, tmp_path, name):
    (tmp_path / name).write_text("mine")
    commands = {
        "report.html": lambda: jaxkd.evaluate(finished[1], finished[0], tmp_path),
        "a.onnx": lambda: jaxkd.export(finished[1], tmp_path / name),
        "suggestions.png": lambda: jaxkd.suggest(finished[0], 2, tmp_path, random=True),
    }
    with pytest.raises(jaxkd.Refusal, match=f"{name} exists"):
        commands.get(name, lambda: jaxkd.sweep(support.config(finished[0]), tmp_path))()
    assert (tmp_path / name).read_text() == "mine" and not (tmp_path / "cells").exists()


def test_two_commands_on_one_folder_take_turns_and_share_one_scale(tmp_path):
    slides = [write_slide(tmp_path / f"{n}.tif", tissue("tumour", 4, 4), MPP / n) for n in (1, 2)]
    together = threading.Barrier(2)

    def cut(slide):
        together.wait()
        return jaxkd.tile(slide, tmp_path / "tiles", 48)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        written = [path for paths in pool.map(cut, slides) for path in paths]
    tiles = find_tiles(tmp_path / "tiles")
    assert len(tiles) == len(written) and len({tile.mpp for tile in tiles}) == 1 < len({tile.group for tile in tiles})


def test_a_model_works_with_nowhere_to_keep_a_cache(tmp_path):
    (tmp_path / "home").touch()  # nothing can be made inside a file, even by root
    environment = {key: value for key, value in os.environ.items() if key not in ("JAXKD_CACHE", "XDG_CACHE_HOME")}
    code = "import jaxkd, sys, numpy; print(*jaxkd.load(sys.argv[1]).classify(numpy.full((24, 24, 3), 180, 'uint8')))"
    command = [sys.executable, "-c", code, support.ROOT / "tests" / "stored" / "format2" / "texture"]
    assert subprocess.check_output(command, env=environment | {"HOME": str(tmp_path / "home")}, text=True) == "glass\n"


def test_the_cache_keeps_to_its_size_by_dropping_the_oldest(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKD_CACHE", str(tmp_path))
    monkeypatch.setenv("JAXKD_CACHE_GB", "0.001")
    for number in range(40):
        cache.put({str(number): np.full(100_000, number, np.uint8).tobytes()})
    kept = [value[0] for value in cache.get(list(map(str, range(40)))) if value]
    assert kept == list(range(40 - len(kept), 40)) and 7 <= len(kept) <= 10
    assert (tmp_path / "features.sqlite").stat().st_size < 1.3e6


def test_a_damaged_cache_costs_no_result(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKD_CACHE", str(tmp_path))
    (tmp_path / "features.sqlite").write_bytes(b"not a database" * 100)
    assert cache.remembered("key", lambda: b"value") == b"value"
