"""jaxkd's side of each case. A function sets up, and returns what is to be timed."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxkd
from benchmarks.cases import NETWORK_TILES
from benchmarks.inputs import slide_file, stained_image, tile_folder
from benchmarks.release import default_model  # noqa: F401 (a job)
from jaxkd.classifier.deriving import int8_graph
from jaxkd.classifier.model import Classifier
from jaxkd.classifier.storage import save
from jaxkd.data.dataset import Dataset
from jaxkd.data.sources import find_tiles
from jaxkd.data.store import Store
from jaxkd.experiment.plan import plan
from jaxkd.hardware import devices, tuning
from jaxkd.images import stain
from jaxkd.images.preprocessing import Preprocessing, Stain
from jaxkd.images.scale import Scale
from jaxkd.models.weights import starting_weights
from jaxkd.support.threads import CORES, ahead
from jaxkd.training.step import Recipe, compiled_step, initial_state, settings_at
from jaxkd.training.teachers import teaching

Timed = Callable[[], object]
SCRATCH = tempfile.TemporaryDirectory()


def model_of(name: str, size: int, tile: int = 150, precision: str = "") -> Classifier:
    options, variables = starting_weights(name, 8, "pretrained", 0, "")
    model = Classifier(
        name, options, tuple("abcdefgh"), (tile, tile), 0.5, Preprocessing((tile, tile), (size, size)), variables
    )
    graphs = model.derived_graphs(keep=False) if precision else None
    if precision == "int8":
        examples = np.stack([stained_image(tile, tile, 200 * number) for number in range(4)])
        graphs = graphs._replace(embed=int8_graph(model.forward, graphs.embed, examples, False), precision=precision)
    return dataclasses.replace(model, graphs=graphs)


def _tiles(count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)


def _step(method: str, student: str, teacher: str | None, batch: int, size: int) -> Timed:
    """From uint8 tiles, so unlike the peer's it includes making the views."""
    tuning.tune_process()
    repeats = (
        1 if jax.default_backend() == "cpu" else 50
    )  # as the peer has, since one step of a GPU is too short to time
    keys = {"views.local_size": size // 2, "method": method, "teacher.name": teacher or "", "model.name": student}
    lesson, mesh = plan(jaxkd.load_config("kather16", keys)).lessons[-1], devices.training_mesh(1)
    learner, frozen, key = model_of(student, size), teacher and model_of(teacher, size), jax.random.key(0)
    recipe, settings = Recipe.of(lesson, learner, frozen, learner.scale), settings_at(lesson, 0, 31)
    labels, no_tiles = np.arange(batch, dtype=np.int32) % 8, Dataset(Store([], learner.scale, 0), np.zeros(0))
    frozen, teach = teaching(recipe, frozen, no_tiles, labels, mesh)
    state = initial_state(recipe, learner.variables, None, key)
    state, frozen, tiles = devices.replicated((state, frozen, _tiles(batch, 150)), mesh)
    step, tiles = compiled_step(recipe, tiles.shape, mesh), jax.device_put(tiles, devices.by_example(mesh))

    def run() -> None:
        nonlocal state
        for number in range(repeats):
            state, _ = step(state, frozen, tiles, labels, teach(labels, tiles, key, number), key, number, settings)
        jax.block_until_ready(state)

    return run


def kdctcnet(name: str, batch: int, size: int) -> Timed:
    return _step("kdctcnet", name, None, batch, size)


def distil(student: str, teacher: str, batch: int, size: int) -> Timed:
    return _step("kd", student, teacher, batch, size)


def network(name: str, precision: str, size: int) -> Timed:
    """From uint8 tiles to probabilities."""
    engine, batches = (
        model_of(name, size, size, precision).engine,
        np.split(_tiles(NETWORK_TILES, size), NETWORK_TILES // 2),
    )
    return lambda: engine.head(np.concatenate(list(ahead(engine.embed, batches, CORES, CORES))))


def vahadane(height: int, width: int) -> Timed:
    """Estimates the image's stains and recolours it. Nothing is cached."""
    image = stained_image(height, width)
    target = Stain("vahadane", stain.estimate(image[:96, :96], "vahadane").tolist())
    return lambda: np.asarray(stain.normalise(target, image))


def loading(count: int, size: int) -> Timed:
    """Unlike the peer, it also takes each tile's digest."""
    folder = tile_folder(count, size)
    return lambda: Store(find_tiles(folder), Scale((size, size), None, (size, size)), 2e9)


def slide(name: str, side: int, mpp: float) -> Timed:
    """From an empty cache, and with all of its outputs, where the peer writes a table only."""
    model, path = model_of(name, 192, precision="int8"), slide_file(side, mpp)

    def run() -> None:
        os.environ["JAXKD_CACHE"] = tempfile.mkdtemp(dir=SCRATCH.name)
        jaxkd.predict(model, path, tempfile.mkdtemp(dir=SCRATCH.name))

    return run


def _command(cache: str, *arguments: object) -> Timed:
    """From start to exit. `cold` has nothing cached but the pretrained weights."""
    kept = tempfile.mkdtemp(dir=SCRATCH.name)

    def run() -> None:
        folder = tempfile.mkdtemp(dir=SCRATCH.name)
        words = [sys.executable, "-m", "jaxkd", *map(str, arguments)]
        environment = os.environ | {"JAXKD_CACHE": kept if cache == "warm" else f"{folder}/cache"}
        subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)

    if cache == "warm":
        run()
    return run


def predict_command() -> Timed:
    save(model_of("resnet50", 192, precision="int8"), folder := Path(SCRATCH.name, "model"))
    return _command("cold", "predict", folder, tile_folder(8, 150) / "0" / "0.png", "--out=out")


def demo_command(cache: str) -> Timed:
    return _command(cache, "train", "--config=demo")
