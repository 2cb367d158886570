"""Small tiles, and networks small enough to compile in a moment. This file is also a config."""

import csv
import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from jaxkd import load_config
from jaxkd.classifier import engines
from jaxkd.data.dividing import divide
from jaxkd.data.gathering import gather
from jaxkd.experiment.plan import plan
from jaxkd.models.registry import ARCHITECTURES, Architecture
from jaxkd.models.resnet import ResNet

ROOT = Path(__file__).parents[1]
CONFIG = f"--config={__file__}"
COLOURS = {"fat": (225, 200, 215), "stroma": (215, 110, 170), "tumour": (100, 60, 160)}
ARCHITECTURES["tiny"] = Architecture(functools.partial(ResNet, depths=(1,)), None)
ARCHITECTURES["wider"] = Architecture(functools.partial(ResNet, depths=(1,), bottleneck=True, group_width=8), None)


def get_config():
    small = {"model.name": "tiny", "model.weights": "random", "teacher.weights": "random", "model.input_size": 16}
    short = {"train.steps": 30, "train.batch_size": 8, "train.learning_rate": 0.1, "train.log_every": 5}
    return load_config("demo", small | short | {"views.local_size": 16})


def config(tiles, **overrides):
    """Overrides are spelled with two underscores for a dot."""
    dotted = {key.replace("__", "."): value for key, value in overrides.items()}
    return load_config(get_config(), {"data.path": str(tiles), **dotted})


def dataset(tiles, teacher=None, pool_size=0, **overrides):
    """Gathered and divided. `teacher` is what one has seen."""
    spec = plan(
        config(tiles, **overrides | ({"method": "fewshot", "model__name": "texture"} if pool_size else {}))
    ).data
    return divide(gather(spec, 64, pool_size), spec, teacher)


def lesson(name, **overrides):
    return plan(load_config(name, overrides)).lessons[-1]


def image(seed, colour=(200, 120, 180), size=(24, 24)):
    return np.clip(np.random.default_rng(seed).normal(colour, 12, (*size, 3)), 0, 255).astype(np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_tiles(folder, count=8, size=(24, 24), names=tuple(COLOURS)):
    for place, (name, colour) in enumerate(zip(names, COLOURS.values(), strict=False)):
        for number in range(count):
            save(folder / name / f"slide{number % 4}_{place}_{number}.png", image([place, number], colour, size))
    return folder


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def launch(*arguments, **environment):
    """Training in a process of its own. See training/stopping.py for the variable STOP."""
    config = f"--config={ROOT / 'tests' / 'training' / 'stopping.py'}"
    command = [sys.executable, str(ROOT / "launch.py"), config, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=on_a_cpu(**environment)
    )


def ended(process, status=0):
    output, error = process.communicate(timeout=600)
    assert process.returncode == status, error
    return output + error


def count_embedded(monkeypatch):
    """A list that gains the size of each batch of tiles that a network is run on."""
    sizes, usual = [], engines.runner

    def runner(graph):
        run = usual(graph)
        return lambda batch: (batch.ndim == 4 and sizes.append(len(batch))) or run(batch)

    monkeypatch.setattr(engines, "runner", runner)
    return sizes


def on_a_cpu(**more):
    """The environment for a process."""
    return os.environ | {"JAX_PLATFORMS": "cpu"} | more
