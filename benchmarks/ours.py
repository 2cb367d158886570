"""jaxkd's side of each case. A function sets up, and returns what is to be timed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxkd
from benchmarks.inputs import slide_file, stained_image, tile_folder
from jaxkd.hardware import devices
from jaxkd.hardware import tuning
from jaxkd.classifier.model import Classifier, Preprocessing
from jaxkd.data.sources import find_tiles
from jaxkd.images.stain import Stain, estimate
from jaxkd.data.store import Store
from jaxkd.fewshot import features
from jaxkd.methods.registry import METHODS
from jaxkd.models.weights import starting_weights
from jaxkd.training.step import Recipe, compiled_step, initial_state, settings_at

tuning.tune_process()
Timed = Callable[[], object]
SCRATCH = tempfile.TemporaryDirectory()
REPEATS = 1 if jax.default_backend() == "cpu" else 50  # as the peer has, since one step of a GPU is too short to time


def model_of(name: str, size: int, tile: int = 150) -> Classifier:
    found = (
        features.assemble("resnet50,dinov2_small")
        if name == "texture"
        else starting_weights(name, 8, "pretrained", 0, "")
    )
    steps = Preprocessing((tile, tile), (size, size))
    return Classifier(name, found[0], tuple("abcdefgh"), (tile, tile), 0.5, steps, found[1])


def _tiles(count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)


def _step(method: str, student: str, teacher: str | None, batch: int, size: int) -> Timed:
    """From uint8 tiles, so unlike the peer's it includes making the views."""
    config, mesh = jaxkd.load_config("kather16", {"views.local_size": size // 2}), devices.training_mesh(1)
    learner, frozen, key = model_of(student, size), teacher and model_of(teacher, size), jax.random.key(0)
    recipe, settings = Recipe.of(config, METHODS[method], learner, frozen), settings_at(config, 0, 31)
    state = initial_state(recipe, learner.variables, None, key)
    state, frozen, tiles = devices.replicated((state, frozen and frozen.variables, _tiles(batch, 150)), mesh)
    step, labels = compiled_step(recipe, tiles.shape, mesh), np.arange(batch, dtype=np.int32) % 8
    tiles = jax.device_put(tiles, devices.by_example(mesh))

    def run() -> None:
        nonlocal state
        for number in range(REPEATS):
            state, _ = step(state, frozen, tiles, labels, key, number, settings)
        jax.block_until_ready(state)

    return run


def kdctcnet(name: str, batch: int, size: int) -> Timed:
    return _step("kdctcnet", name, None, batch, size)


def distil(student: str, teacher: str, batch: int, size: int) -> Timed:
    return _step("kd", student, teacher, batch, size)


def inference(name: str, batch: int, size: int) -> Timed:
    """Two batches' worth, from uint8 on the host, through the public interface."""
    model, tiles = model_of(name, size, size), _tiles(2 * batch * REPEATS, size)
    return lambda: model.predict(tiles)


def texture(batch: int, size: int) -> Timed:
    model, tiles = model_of("texture", size, size), _tiles(batch * REPEATS, size)
    return lambda: list(
        features.describe(model, np.split(tiles, range(model.batch_size, len(tiles), model.batch_size)))
    )


def vahadane(height: int, width: int) -> Timed:
    """Estimates the image's stains and recolours it. Nothing is cached."""
    image = stained_image(height, width)
    normalise = Stain("vahadane", estimate(image[:96, :96], "vahadane").tolist())
    return lambda: np.asarray(normalise(image))


def loading(count: int, size: int) -> Timed:
    """Unlike the peer, it also takes each tile's digest."""
    folder = tile_folder(count, size)
    return lambda: Store(find_tiles(folder), (size, size), 2e9)


def slide(side: int, mpp: float, peer: str) -> Timed:
    """With all of its outputs, where the peer writes a table only."""
    model, path = model_of("mobilenet_v2", 192), slide_file(side, mpp)
    return lambda: jaxkd.predict(model, path, tempfile.mkdtemp(dir=SCRATCH.name))


def _command(cache: str, *arguments: object) -> Timed:
    """From start to exit. `cold` has nothing cached but the pretrained weights."""
    kept = tempfile.mkdtemp(dir=SCRATCH.name)

    def run() -> None:
        folder = tempfile.mkdtemp(dir=SCRATCH.name)
        words = [Path(sys.executable).with_name("jaxkd"), *map(str, arguments)]
        environment = os.environ | {"JAXKD_CACHE": kept if cache == "warm" else f"{folder}/cache"}
        subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)

    if cache == "warm":
        run()
    return run


def predict_command(cache: str) -> Timed:
    model_of("resnet50", 192).save(folder := Path(SCRATCH.name, "model"))
    return _command(cache, "predict", folder, tile_folder(8, 150) / "0" / "0.png", "--out=out")


def demo_command(cache: str) -> Timed:
    return _command(cache, "train", "--config=demo")


def fewshot_command(cache: str) -> Timed:
    return _command(cache, "train", "--config=fewshot", f"--config.data.path={tile_folder(248, 150)}")
