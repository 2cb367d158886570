"""All that is to be measured on a GPU, most useful first, into OUT/results.json.

It stops within --minutes, with its place saved. Run it again until it says that it has finished.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from jaxkd.methods.registry import BILATERAL, METHODS
from jaxkd.support.files import read_json, write_json

_TO_SAVE = 45  # seconds that a run gets, to write its checkpoint
_SMALL = {"model.name": "resnet18", "model.input_size": 32, "views.local_size": 16, "train.steps": 2}
_SMALL |= {"teacher.name": "resnet18", "teacher.input_size": 32, "train.batch_size": 8}


def parts(options: argparse.Namespace) -> dict[str, list[str]]:
    def sweep(name: str, config: str, path: str, **keys: object) -> dict[str, list[str]]:
        told = {key.replace("__", "."): value for key, value in keys.items()} | {"data.path": path}
        if options.rehearse:
            told |= _SMALL | {"data.path": "synthetic", "sweep.seeds": 1, "sweep.fractions": 1, "data.stain": "none"}
            told |= {} if config == "demo" else {"sweep.methods": "finetune", "teacher.name": ""}
        flags = [f"--config.{key}={value}" for key, value in told.items()]
        return {name: ["jaxkd", "sweep", f"--config={config}", f"--workdir={options.out / name}", *flags]}

    def timed(case: str) -> dict[str, list[str]]:
        small = ["Step, resnet18, 12×", "--rounds=1", "--peers", "float32"]
        return {case: ["benchmarks.run", *(small if options.rehearse else [case, "--peers", "bf16", "compiled"])]}

    every = {"sweep__methods": ",".join([*METHODS, BILATERAL]), "teacher__name": "mobilenet_v2"}
    papers = {"train__steps": 5000, "train__checkpoint_every": 1000}
    others = "longer,bilateral,finetune,teacher_alone,kd,reverse_kd,self_kd,hybrid,label_smoothing,virtual_teacher"
    return {
        **sweep("smoke", "demo", "", train__dtype="bfloat16", **every),
        **timed("Step, resnet50, 32×"),
        **sweep("kather16-10", "kather16", options.kather, sweep__fractions=0.1, **papers),
        **sweep("bach_plus", "bach_plus", options.bach, train__steps=2000),
        **sweep("bach", "bach", options.bach, train__steps=2000, sweep__methods=others),
        **timed("Step, mobilenet_v2, 32×"),
        **timed("Distil resnext50_32x4d to mobilenet_v2, 32×"),
        **sweep("kather16", "kather16", options.kather, **papers),
        **sweep("bach_paper", "bach_paper", options.bach),
    }


def run_part(command: list[str], seconds: float) -> tuple[int, str] | None:
    """Its exit status and what it printed. None if it was stopped."""
    process = subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True, process_group=0)
    try:
        output = process.communicate(timeout=seconds)[0]
        return process.returncode, output
    except subprocess.TimeoutExpired:
        return None
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(_TO_SAVE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--kather", default="", help="a copy of Kather-2016 (default: download it)")
    parser.add_argument("--bach", default="", help="a copy of BACH (default: download it)")
    parser.add_argument("--only", nargs="+", help="the parts to run, even if they have failed before")
    parser.add_argument("--rehearse", action="store_true", help="a few steps on synthetic tiles, for a CPU")
    options = parser.parse_args()
    deadline, file = time.monotonic() + 60 * options.minutes - _TO_SAVE, options.out / "results.json"
    results = read_json(file) if file.exists() else {}
    asking = "import jax; print(jax.__version__, jax.device_count(), '×', jax.devices()[0].device_kind)"
    device = subprocess.check_output([sys.executable, "-c", asking], text=True).strip()  # or this would hold the GPU
    for name, command in parts(options).items():
        if (name not in options.only) if options.only else name in results:
            continue
        if not (ended := run_part(command, deadline - time.monotonic())):
            sys.exit(f"Stopped in {name}. Run it again to go on.")
        table = options.out / name / "table.md"  # a sweep has one even if a cell has failed
        told = {
            "jax": device,
            "command": command,
            "status": ended[0],
            "output": table.read_text() if table.exists() else ended[1],
        }
        write_json(file, results := results | {name: told})
    failed = [name for name, each in results.items() if each["status"]]
    print(f"Finished: {file}", *(f"{name} failed." for name in failed), sep="\n")


if __name__ == "__main__":
    main()
