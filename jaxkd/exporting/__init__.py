"""A model as one ONNX file, with its preprocessing inside, checked against JAX before it is kept."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime

from jaxkd import runtime
from jaxkd.classifier import Classifier, forward, load
from jaxkd.data import synthetic
from jaxkd.data.resize import conform, resize, to_levels
from jaxkd.data.sources import find_tiles
from jaxkd.data.splits import sample
from jaxkd.data.store import Store, in_batches
from jaxkd.errors import Refusal
from jaxkd.exporting.graph import to_onnx
from jaxkd.files import atomically
from jaxkd.models.convolution import portable

TOLERANCE = 1e-3
MOST_BYTES = 2_000_000_000  # all that one protobuf file can hold
_OWN_TILES = 32


def export(model: Classifier | str | Path, out: str | Path, check: str | Path | None = None) -> float:
    """Gives the largest difference from JAX's probabilities, on synthetic tiles and on some of those in `check`."""
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise Refusal(f"{out} is not the name of an .onnx file. Give one as --out.")
    runtime.tune_process()
    model = model if isinstance(model, Classifier) else load(model)
    if sum(leaf.nbytes for leaf in jax.tree.leaves(model.variables)) > MOST_BYTES:
        raise Refusal("The model is past the limit of 2 GB for one ONNX file. Distil it into a smaller one.")
    tiles, steps = _tiles_to_check(model, check), model.preprocessing

    def whole(tiles: jax.Array) -> jax.Array:
        if steps.working_size != model.tile_size:
            tiles = to_levels(jnp, resize(tiles, steps.working_size))
        tiles = jax.vmap(steps.stain)(tiles) if steps.stain else tiles
        return forward(model.network, steps.input_size, jnp.float32, model.glass, model.variables, tiles)[0]

    with portable():
        exported = to_onnx(whole, (*model.tile_size, 3), "tiles", "probabilities")
    onnx.helper.set_model_props(exported, {"classes": json.dumps(model.classes), "mpp": json.dumps(model.mpp)})
    content = exported.SerializeToString()
    difference = _compare(model, content, tiles)
    with atomically(out) as draft:
        draft.write_bytes(content)
    return difference


def _tiles_to_check(model: Classifier, source: str | Path | None) -> np.ndarray:
    tiles = [conform(tile.pixels(), model.tile_size) for tile in synthetic.tiles()[::35]]
    tiles.append(np.full((*model.tile_size, 3), 240, np.uint8))
    own = sample(find_tiles(source), _OWN_TILES, 0) if source else []
    return np.stack([*tiles, *(Store(own, model.tile_size, 0).take(np.arange(len(own))) if own else ())])


def _compare(model: Classifier, content: bytes, tiles: np.ndarray) -> float:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    found = np.concatenate([session.run(None, {"tiles": batch})[0] for batch in (tiles[:1], *in_batches(tiles[1:], 4))])
    with jax.default_matmul_precision("float32"):
        prepared = np.stack([model.preprocessing.prepare(tile) for tile in tiles])
        expected = model.probabilities(in_batches(prepared, model.batch_size), "float32")
    difference = float(np.abs(found - expected).max())
    # Near 0 and 1 probabilities hide a fault that their logarithms show.
    if not (difference <= TOLERANCE and np.allclose(np.log(found + 1e-9), np.log(expected + 1e-9), atol=0.05)):
        raise Refusal(f"onnxruntime's probabilities differ from JAX's by {difference:.1e}, so no file was written.")
    return difference
