"""The manual's plug-in, each time in a process of its own, since registering lasts."""

import json
import shutil
import subprocess
import sys

from tests import support
from tests.support import read_csv


def jaxkd(*arguments, status=0, **environment):
    command = [sys.executable, "-m", "jaxkd", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=support.on_a_cpu(**environment))
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_it_trains_sweeps_and_predicts_and_an_edited_loss_is_noticed(tiles, tmp_path):
    (site := tmp_path / "site").mkdir()
    plug_in = shutil.copy(support.ROOT / "docs" / "my_plugin.py", site / "my_plugin.py")
    keys = f"--config.data.path={tiles}", "--config.model.input_size=24", "--config.loss.humility=0.2"
    command = "sweep", f"--config={plug_in}", f"--workdir={tmp_path}", "--config.sweep.methods=humble", *keys
    assert "| humble | 100.00 |" in jaxkd(*command)
    run = tmp_path / "cells" / "humble-100-0"
    assert json.loads((run / "config.json").read_text())["loss"]["humility"] == 0.2
    assert "my_plugin" not in (run / "model" / "model.json").read_text()

    # Its graphs serve a CPU. JAX needs the architecture, and finds it where it is installed.
    jaxkd("predict", run, tiles, f"--out={tmp_path / 'a'}")
    assert "a plug-in's must be installed" in jaxkd("export", run, f"--out={tmp_path / 'a.onnx'}", status=1)
    (installed := site / "my_plugin-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: my-plugin\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[jaxkd.plugins]\nmine = my_plugin\n")
    jaxkd("predict", run, tiles, f"--out={tmp_path / 'b'}", "--float32", PYTHONPATH=str(site))
    assert all(row["predicted"] == row["label"] for out in "ab" for row in read_csv(tmp_path / out / "predictions.csv"))

    again = "train", f"--config={run / 'config.json'}", f"--workdir={run}"
    plug_in.write_text(plug_in.read_text() + "# a comment\n")
    assert "Accuracy on 12 test tiles" in jaxkd(*again, PYTHONPATH=str(site))
    plug_in.write_text(plug_in.read_text().replace("main - settings", "main + settings"))
    assert "before its code was changed" in jaxkd(*again, status=1, PYTHONPATH=str(site))
