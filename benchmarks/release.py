"""The default model on a slide, through the documented interface alone, so that any release can take a side.

`previous` is the checkout in PREVIOUS_RELEASE. `again` is this one, with a retrained model and a slide it has seen.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.inputs import labelled_folder, slide_file
from jaxkd.support.cache import cache_folder

SCRATCH = tempfile.TemporaryDirectory()
# As in a notebook: the model is loaded and has been used once.
_PYTHON = """import sys, time, numpy, jaxkd
model = jaxkd.load(sys.argv[1])
model.predict(numpy.zeros((16, 150, 150, 3), "uint8"))
start = time.perf_counter()
jaxkd.predict(model, *sys.argv[2:])
print(time.perf_counter() - start)"""


def default_model(side: int, mpp: float, interface: str, share: float = 0.7) -> Callable[[], float]:
    mode, slide = os.environ["PEER_MODE"], slide_file(side, mpp, share)
    root = Path(os.environ["PREVIOUS_RELEASE"] if mode == "previous" else Path(__file__).parents[1]).absolute()
    cache = Path(SCRATCH.name, "cache")

    def python(*words: object) -> str:
        environment = os.environ | {"JAXKD_CACHE": str(cache), "PYTHONPATH": str(root)}
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, cwd=root, env=environment, check=True, capture_output=True, text=True).stdout

    def trained(first: int) -> Path:
        workdir = cache_folder("benchmarks") / f"default-{python('-c', _VERSION).strip()}-{first}"
        keys = f"--config.data.path={labelled_folder(first)}", "--config.data.mpp=0.5"
        if not (workdir / "results.json").exists():
            python("-m", "jaxkd", "train", "--config=fewshot", *keys, f"--workdir={workdir}")
        return workdir

    def mapped(model: Path) -> float:
        out, start = tempfile.mkdtemp(dir=SCRATCH.name), time.perf_counter()
        if interface == "Python":
            return float(python("-c", _PYTHON, model, slide, out))
        python("-m", "jaxkd", "predict", model, slide, f"--out={out}")
        return time.perf_counter() - start

    def run() -> float:
        if mode == "ours":
            shutil.rmtree(cache, ignore_errors=True)
        return mapped(model)

    model = trained(0)
    if mode == "again":
        mapped(model)
        model = trained(30)
    elif mode == "previous":  # it may keep its compiled programs
        python("-c", _PYTHON, model, slide_file(600, 0.5), tempfile.mkdtemp(dir=SCRATCH.name))
    return run


_VERSION = "import tomllib; print(tomllib.load(open('pyproject.toml', 'rb'))['project']['version'])"
