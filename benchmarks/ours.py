"""jaxkd's side of each case. A function sets up, and returns what is to be timed."""

from collections.abc import Callable

import jax
import numpy as np

from benchmarks.cases import stained_image
from jaxkd import load_config, models, runtime
from jaxkd.data.stain import Stain, estimate
from jaxkd.data.views import Views
from jaxkd.methods import METHODS
from jaxkd.models.weights import starting_weights
from jaxkd.training.step import Recipe, compiled_step, initial_state, settings_at

runtime.tune_process()


def kdctcnet(name: str, batch: int, size: int) -> Callable[[], object]:
    """From uint8 tiles, so unlike the peer's it includes making the views."""
    config = load_config("kather16", {"views.local_size": size // 2})
    network, key = models.build(name, 8), jax.random.key(0)
    dtype = runtime.compute_dtype(config.train.dtype)
    recipe = Recipe(METHODS["kdctcnet"], (network, (size, size)), None, Views(**config.views), dtype, "sgd", True)
    state = initial_state(recipe, starting_weights(name, 8, "pretrained", 0, "weights")[1], None, key)
    tiles = jax.device_put(np.random.default_rng(0).integers(0, 256, (batch, 150, 150, 3), np.uint8))
    labels, settings = np.arange(batch, dtype=np.int32) % 8, settings_at(config, 0, 31)

    def run() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(
            compiled_step(recipe, tiles.shape)(state, None, tiles, labels, key, 0, settings)
        )

    return run


def vahadane(height: int, width: int) -> Callable[[], object]:
    """Estimates the image's stains and recolours it. Nothing is cached."""
    image = stained_image(height, width)
    normalise = Stain("vahadane", estimate(image[:96, :96], "vahadane").tolist())
    return lambda: np.asarray(normalise(image))
