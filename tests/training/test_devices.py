"""Several devices, and several processes, against the `finished` run on one."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxkd
from jaxkd.hardware import devices, hosts
from jaxkd.training.logs import read_log
from tests import support
from tests.support import ended


def start(count, tiles, workdir, *flags, stop="", late=""):
    given = f"--config.data.path={tiles}", f"--workdir={workdir}", *flags
    return support.launch(*given, JAX_NUM_CPU_DEVICES=str(count), STOP=stop, LATE=late)


def assert_alike(workdir, reference):
    ours, theirs = ([row for row in read_log(each) if row["step"] == 1] for each in (workdir, reference))
    assert ours[0]["gradient_norm"] == pytest.approx(theirs[0]["gradient_norm"], rel=1e-4)
    for own, other in zip(*(jax.tree.leaves(jaxkd.load(each).variables) for each in (workdir, reference)), strict=True):
        np.testing.assert_allclose(own, other, atol=2e-3)
    ours, theirs = (
        [row["prob_fat"] for row in support.read_csv(each / "predictions.csv")] for each in (workdir, reference)
    )
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), atol=1e-3)


def test_four_devices_give_one_devices_result_and_checkpoints_move_between_them(finished, tmp_path):
    tiles, reference = finished
    for count, step in ((4, 6), (1, 13)):
        assert f"devices: {count} × cpu" in ended(start(count, tiles, tmp_path, stop=f"SIGTERM step {step}"), 143)
    assert "Resuming" in ended(start(4, tiles, tmp_path))
    assert_alike(tmp_path, reference)


def test_two_processes_stop_together_resume_and_give_one_devices_result(finished, tmp_path):
    def pair(*flags, stop="", late=""):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            joining = f"--coordinator=127.0.0.1:{spare.getsockname()[1]}", "--processes=2"
        return [
            start(
                1,
                finished[0],
                tmp_path,
                *joining,
                f"--process-id={number}",
                *flags,
                stop=stop * number,
                late=late * number,
            )
            for number in (0, 1)
        ]

    first, second = pair(stop="SIGTERM step 3", late="34")  # of the second alone. CPUs wait 30 s for a collective
    assert all("Saved at step 20" in ended(each, 143) for each in (first, second))
    first, second = map(ended, pair("--config.data.resident_gb=0"))
    assert "2 × cpu" in first and "Accuracy" in first and "Accuracy" not in second
    assert [row["step"] for row in read_log(tmp_path)].count(30) == 1
    assert_alike(tmp_path, finished[1])


def test_a_batch_that_does_not_divide_uses_fewer_devices_or_is_refused(monkeypatch):
    code = "from jaxkd.hardware.devices import training_mesh as mesh; print(mesh(6).size, mesh(7).size, mesh(8).size)"
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", code], env=four, text=True).split() == ["3", "1", "4"]
    monkeypatch.setattr(jax, "devices", lambda: [None] * 4)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with pytest.raises(jaxkd.Refusal, match="multiple of the 4 devices"):
        devices.training_mesh(6)


@pytest.mark.parametrize(
    ("tasks", "rank", "seen", "more", "expected"),
    [
        ("4(x2)", 2, "0,1,2,3", {}, [2]),
        ("4(x2)", 2, "2", {"SLURM_GPUS_PER_TASK": "1"}, []),
        ("2(x2)", 1, "2,3", {"SLURM_GPUS_PER_TASK": "a100:2"}, []),
        ("1(x2)", 0, "0,1,2,3", {}, []),
        ("4,2", 1, "0,1,2,3", {}, [2, 3]),
        ("4(x2)", 2, "0,1,2,3", {"JAX_LOCAL_DEVICE_IDS": "1"}, None),
    ],
)
def test_a_slurm_task_takes_its_own_gpus_and_all_of_them(tasks, rank, seen, more, expected):
    told = {"SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_LOCALID": str(rank), "CUDA_VISIBLE_DEVICES": seen}
    assert hosts.own_gpus(told | {"SLURM_NODEID": "1"} | more) == expected and hosts.own_gpus({}) is None
