"""A model as one ONNX file: the graphs that it predicts with, between its preprocessing and its rule for glass."""

import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from jaxkd.classifier.deriving import float32_graphs
from jaxkd.classifier.engines import Graphs
from jaxkd.classifier.model import Classifier
from jaxkd.data import synthetic
from jaxkd.data.sources import find_tiles
from jaxkd.data.splits import sample
from jaxkd.data.store import Store
from jaxkd.images.glass import NO_CLASS, overrule
from jaxkd.images.resample import resize
from jaxkd.images.resize import conform, to_levels
from jaxkd.prediction.judging import ModelLike, opened
from jaxkd.runtime.graph import joined, to_onnx
from jaxkd.runtime.session import runner
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.threads import in_batches

TOLERANCE = 1e-3
_OWN_TILES = 32


def export(model: ModelLike, out: str | Path, check: str | Path | None = None) -> float:
    """Gives the largest difference of its float32 form from JAX, on synthetic tiles and some of those in `check`."""
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise Refusal(f"{out} is not the name of an .onnx file. Give one as --out.")
    guard.check(out)
    model = opened(model)
    tiles, exact = _tiles_to_check(model, check), float32_graphs(model.forward, keep=False)
    difference = _compare(
        dataclasses.replace(model, in_jax=True, dtype="float32"), content := _whole(model, exact), tiles
    )
    if model.own_graphs and model.own_graphs.precision != exact.precision:
        content = _whole(model, model.own_graphs)
    with guard.output(out) as draft:
        draft.write_bytes(content)
    return difference


def _whole(model: Classifier, graphs: Graphs) -> bytes:
    def reduced(tiles: jax.Array) -> jax.Array:
        size = model.preprocessing.working_size
        return tiles if size == model.tile_size else to_levels(jnp, resize(tiles, size)).astype(jnp.uint8)

    def with_glass(tiles: jax.Array, scores: jax.Array) -> jax.Array:
        if model.glass in (None, NO_CLASS):
            return scores
        return overrule(jnp, scores, model.is_blank(jnp, tiles), model.glass)

    first = to_onnx(reduced, {"tiles": np.zeros((*model.tile_size, 3), np.uint8)}, "working")
    scores = np.zeros(len(model.classes), np.float32)
    last = to_onnx(with_glass, {"working": model.forward.tile, "scores": scores}, "probabilities")
    exported = joined([first, *map(onnx.load_from_string, (graphs.embed, graphs.head)), last])
    told = {"classes": model.classes, "mpp": model.mpp}
    onnx.helper.set_model_props(exported, {key: json.dumps(value) for key, value in told.items()})
    return exported.SerializeToString()


def _tiles_to_check(model: Classifier, source: str | Path | None) -> np.ndarray:
    tiles = [conform(tile.pixels(), model.tile_size) for tile in synthetic.tiles()[::35]]
    tiles.append(np.full((*model.tile_size, 3), 240, np.uint8))
    own = sample(find_tiles(source), _OWN_TILES, 0) if source else []
    store = Store(own, dataclasses.replace(model.scale, working_size=model.tile_size), 0)
    return np.stack([*tiles, *map(store.pixels, range(len(own)))])


def _compare(reference: Classifier, content: bytes, tiles: np.ndarray) -> float:
    found = np.concatenate(list(map(runner(content), (tiles[:1], *in_batches(tiles[1:], 4)))))
    expected = reference.predict(tiles)
    difference = float(np.abs(found - expected).max())
    # Near 0 and 1 probabilities hide a fault that their logarithms show.
    if not (difference <= TOLERANCE and np.allclose(np.log(found + 1e-9), np.log(expected + 1e-9), atol=0.05)):
        raise Refusal(f"onnxruntime's probabilities differ from JAX's by {difference:.1e}, so no file was written.")
    return difference
