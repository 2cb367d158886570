import errno
import json
import os
import signal
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import jaxkd
from jaxkd.training import loop
from jaxkd.training.checkpoints import Checkpoints
from jaxkd.training.logs import read_log
from jaxkd.training.step import State
from tests import support
from tests.support import CONFIG

WEIGHTS = "model/model.safetensors"


def test_a_run_stopped_in_every_way_ends_with_the_same_weights(finished, tmp_path):
    workdir = tmp_path / "run"
    flags = f"--config.data.path={finished[0]}", f"--workdir={workdir}", "--config.train.checkpoint_every=2"
    saved = Checkpoints(workdir / "checkpoints" / "phase1")
    for stop, latest in {
        "SIGKILL start": 0,
        "SIGKILL checkpoint 4": 2,
        "SIGTERM step 7": 7,
        "SIGINT step 13": 13,
    }.items():
        number = getattr(signal, stop.split()[0])
        told = support.ended(support.launch(*flags, STOP=stop), -number if number == signal.SIGKILL else 128 + number)
        assert saved.latest() == latest and (f"Saved at step {latest}" in told) == (number != signal.SIGKILL)
    support.ended(support.launch(*flags, STOP="SIGKILL delivery"), -signal.SIGKILL)
    jaxkd.train(support.config(finished[0]), workdir)
    for name in (WEIGHTS, "predictions.csv", "results.json"):
        assert (workdir / name).read_bytes() == (finished[1] / name).read_bytes()
    steps = [json.loads(line)["step"] for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    assert steps == sorted(set(steps)) and steps[-1] == 30


def test_nan_stops_the_run_and_the_last_good_checkpoint_survives(tiles, tmp_path, refused, monkeypatch):
    usual = loop.settings_at
    monkeypatch.setattr(
        loop, "settings_at", lambda *at: usual(*at) | ({"learning_rate": np.float32("inf")} if at[1] == 9 else {})
    )
    message = refused(
        "train", CONFIG, f"--config.data.path={tiles}", f"--workdir={tmp_path}", "--config.train.checkpoint_every=5"
    )
    assert "NaN" in message and "train.learning_rate" in message
    assert Checkpoints(tmp_path / "checkpoints" / "phase1").latest() == 5 and not (tmp_path / "model").exists()


def test_a_full_disk_stops_the_run_and_it_goes_on_later(finished, tmp_path, refused, monkeypatch):
    usual = ocp.Checkpointer.save

    def save(self, folder, *arguments):
        if folder.name == "10":
            folder.with_suffix(".tmp").mkdir()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        usual(self, folder, *arguments)

    flags = f"--config.data.path={finished[0]}", f"--workdir={tmp_path}", "--config.train.checkpoint_every=5"
    with monkeypatch.context() as patch:
        patch.setattr(ocp.Checkpointer, "save", save)
        assert "the disk is full" in refused("train", CONFIG, *flags)
    assert [path.name for path in (tmp_path / "checkpoints" / "phase1").iterdir()] == ["5"]
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"phase": 1, "st')
    jaxkd.train(support.config(finished[0]), tmp_path)
    assert (tmp_path / WEIGHTS).read_bytes() == (finished[1] / WEIGHTS).read_bytes()
    assert [row["step"] for row in read_log(tmp_path)] == [1, 5, 10, 15, 20, 25, 30]


@pytest.mark.filterwarnings("error")
def test_a_checkpoint_from_four_devices_loads_on_one(tmp_path):
    code = f"""
import pathlib, jax, numpy
from jaxkd.training.checkpoints import Checkpoints, State
jax.config.update("jax_num_cpu_devices", 4)
spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), "batch"), jax.P("batch"))
state = State({{"w": jax.device_put(numpy.arange(8.0), spread)}}, {{}}, ())
assert len(state.params["w"].devices()) == 4
Checkpoints(pathlib.Path({str(tmp_path)!r})).save(3, state)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    restored = Checkpoints(tmp_path).restore(State({"w": jax.numpy.zeros(8)}, {}, ()))
    assert restored.params["w"].tolist() == list(range(8)) and len(restored.params["w"].devices()) == 1
