"""A model with all that prediction needs, and the `model/` folder that stores it."""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax.typing import DTypeLike
from PIL import Image

from jaxkd import devices, models, runtime
from jaxkd.data.decode import Unreadable, to_array
from jaxkd.data.resize import Size, conform, poses, resize
from jaxkd.data.sources import file_tile
from jaxkd.data.stain import Stain
from jaxkd.data.store import WORKERS, ahead
from jaxkd.errors import Refusal
from jaxkd.files import atomically, read_json, write_json
from jaxkd.models import weights
from jaxkd.models.network import Network, Tree

FORMAT = 1
T = TypeVar("T")
ImageLike = np.ndarray | Image.Image | str | Path


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A tile is brought to `working_size` as uint8, stain-normalised, then resized to `input_size`."""

    working_size: Size
    input_size: Size
    stain: Stain | None = None

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        tile = conform(pixels, self.working_size)
        return np.asarray(self.stain(tile)) if self.stain else tile


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    architecture: str
    options: dict[str, Any]  # of the architecture
    classes: tuple[str, ...]
    tile_size: Size
    mpp: float | None
    preprocessing: Preprocessing
    variables: Tree = dataclasses.field(repr=False)
    # Digests of the tiles that it or its teachers trained on, so that no later run scores on them.
    learnt_from: frozenset[str] = dataclasses.field(default=frozenset(), repr=False)

    @functools.cached_property
    def network(self) -> Network:
        return models.build(self.architecture, len(self.classes), **self.options)

    @functools.cached_property
    def _on_device(self) -> Tree:
        return devices.replicated(self.variables)

    @property
    def batch_size(self) -> int:
        """Small on a CPU, so that a layer's maps stay in its cache."""
        height, width = self.preprocessing.input_size
        pixels = 8 * 192**2 if jax.default_backend() == "cpu" else 128 * 192**2
        return jax.local_device_count() * min(256, 1 << (max(1, pixels // (height * width)).bit_length() - 1))

    @functools.cached_property
    def digest(self) -> str:
        """Differs between any two models that could predict differently."""
        described = json.dumps([self.architecture, self.options, self.classes, dataclasses.asdict(self.preprocessing)])
        return hashlib.sha256((described + weights.digest(self.variables)).encode()).hexdigest()[:32]

    def predict(self, images: ImageLike | Iterable[ImageLike], turns: bool = False) -> np.ndarray:
        """(images, classes) probabilities, for one image or many: uint8 arrays, Pillow images or paths.

        With `turns` they are the mean over each image's flips and quarter turns.
        """
        single = isinstance(images, Image.Image | str | Path) or getattr(images, "ndim", 4) < 4
        many: Any = [images] if single else images
        return self.over(_pixels, many, turns)

    def over(self, read: Callable[[T], np.ndarray | None], items: Iterable[T], turns: bool = False) -> np.ndarray:
        """Probabilities of what `read` gives for each item, on threads while the model runs. None gives NaN."""
        readable: list[bool] = []

        def prepare(item: T) -> list[np.ndarray]:
            if (pixels := read(item)) is None:
                return []
            tile = self.preprocessing.prepare(pixels)
            return poses(tile) if turns else [tile]

        def views() -> Iterator[np.ndarray]:
            for prepared in ahead(prepare, items, max(WORKERS, self.batch_size)):
                readable.append(bool(prepared))
                yield from prepared

        waiting = views()
        found = self.probabilities(map(np.stack, iter(lambda: list(itertools.islice(waiting, self.batch_size)), [])))
        table = np.full((len(readable), len(self.classes)), np.nan, np.float32)
        if len(found):
            table[readable] = found.reshape(sum(readable), -1, len(self.classes)).mean(1)
        return table

    def probabilities(self, batches: Iterable[np.ndarray], dtype: str = "auto") -> np.ndarray:
        """The one path from prepared tiles to probabilities, which training's scores take too."""
        program = _compiled(self.network, self.preprocessing.input_size, runtime.compute_dtype(dtype))
        run = functools.partial(program, self._on_device)
        found = [np.zeros((0, len(self.classes)), np.float32), *in_full_batches(run, batches, self.batch_size)]
        if not all(np.isfinite(each).all() for each in found):
            raise Refusal(
                "The model's outputs are NaN: its training diverged. Lower train.learning_rate, in a new workdir."
            )
        return np.concatenate(found)

    def save(self, folder: str | Path) -> None:
        """Writes a new folder with model.json and model.safetensors."""
        if Path(folder).exists():
            raise Refusal(f"{folder} exists already. Save the model somewhere else.")
        tensors = traverse_util.flatten_dict(self.variables, sep="/")
        description = {
            "format": FORMAT,
            "architecture": self.architecture,
            "options": self.options,
            "classes": self.classes,
            "tile_size": self.tile_size,
            "mpp": self.mpp,
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "learnt_from": sorted(self.learnt_from),
        }
        with atomically(Path(folder)) as draft:
            write_json(draft / "model.json", description)
            content = safetensors.numpy.save({name: np.array(each, order="C") for name, each in tensors.items()})
            (draft / "model.safetensors").write_bytes(content)


def load(folder: str | Path) -> Classifier:
    """Opens a `model/` folder, or the workdir that holds one."""
    folder = Path(folder).expanduser()
    if (folder / "model" / "model.json").is_file():
        folder /= "model"
    if not (folder / "model.json").is_file() or not (folder / "model.safetensors").is_file():
        raise Refusal(f"{folder} lacks model.json or model.safetensors. Give the model folder of a finished run.")
    stored = read_json(folder / "model.json")
    try:
        if stored["format"] > FORMAT:
            raise Refusal(f"{folder} has format {stored['format']}, from a later jaxkd. Upgrade jaxkd.")
        steps = stored["preprocessing"]
        stain = steps["stain"] and Stain(**steps["stain"])
        return Classifier(
            stored["architecture"],
            stored["options"],
            tuple(stored["classes"]),
            tuple(stored["tile_size"]),
            stored["mpp"],
            Preprocessing(tuple(steps["working_size"]), tuple(steps["input_size"]), stain),
            traverse_util.unflatten_dict(weights.read(folder / "model.safetensors"), sep="/"),
            frozenset(stored["learnt_from"]),
        )
    except (KeyError, TypeError) as error:
        raise Refusal(f"{folder / 'model.json'} is incomplete ({error}). Restore it from a copy.") from None


def in_full_batches(
    run: Callable[[np.ndarray], jax.Array], batches: Iterable[np.ndarray], size: int
) -> Iterator[np.ndarray]:
    """Pads short batches, so that `run` compiles once, and starts each before it waits for the last."""
    started = (
        (run(np.resize(batch, (len(batch) + -len(batch) % size, *batch.shape[1:]))), len(batch)) for batch in batches
    )
    for (output, count), _ in itertools.pairwise(itertools.chain(started, [(None, 0)])):
        yield np.asarray(output)[:count]


def _pixels(image: ImageLike) -> np.ndarray:
    try:
        if isinstance(image, str | Path):
            return file_tile(Path(image).expanduser(), str(image)).pixels()
        if isinstance(image, Image.Image):
            return to_array(image)
    except Unreadable as error:
        raise Refusal(f"{image} cannot be read: {error}.") from None
    array = np.asarray(image)
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise Refusal(f"An image is {array.dtype} of shape {array.shape}. Give uint8 of shape (height, width, 3).")
    return array if array.shape[2:] == (3,) else to_array(Image.fromarray(array))


def forward(network: Network, size: Size, dtype: DTypeLike, variables: Tree, tiles: jax.Array) -> jax.Array:
    """The probabilities of prepared tiles."""
    return jax.nn.softmax(network.bind(variables)(network.normalise(resize(tiles, size), dtype)))


@functools.lru_cache(maxsize=16)
def _compiled(network: Network, size: Size, dtype: DTypeLike) -> Callable[[Tree, np.ndarray], jax.Array]:
    return devices.on_every_device(functools.partial(forward, network, size, dtype))
