"""A model with all that prediction needs, and the `model/` folder that stores it."""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax.typing import DTypeLike
from PIL import Image

from jaxkd import devices, models, runtime
from jaxkd.data.decode import Unreadable, to_array
from jaxkd.data.glass import NO_CLASS, is_blank, overrule
from jaxkd.data.resize import Size, conform, poses, resize
from jaxkd.data.sources import file_tile
from jaxkd.data.splits import learnt
from jaxkd.data.stain import Stain
from jaxkd.data.store import WORKERS, ahead
from jaxkd.data.tiles import Tile
from jaxkd.devices import in_full_batches
from jaxkd.errors import Refusal
from jaxkd.files import atomically, read_json, write_json
from jaxkd.likeness import SKETCH, Known, adapted
from jaxkd.models import weights
from jaxkd.models.network import Network, Tree

FORMAT = 2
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


class Verdicts(NamedTuple):
    """A row for each tile."""

    probabilities: np.ndarray  # NaN if it could not be read
    blank: np.ndarray
    unfamiliar: np.ndarray
    sketches: np.ndarray  # of its features, if they were asked for

    def at(self, rows: np.ndarray) -> "Verdicts":
        return Verdicts(*(each[rows] for each in self))

    def adapted(self, groups: Sequence[str] | None = None) -> "Verdicts":
        """Each tile hears from those most like it on its own slide."""
        names, shared = np.array(groups or [""] * len(self.blank)), self.probabilities.copy()
        for name in np.unique(names):
            if (rows := (names == name) & ~self.blank & ~np.isnan(shared[:, 0])).any():
                shared[rows] = adapted(shared[rows], self.sketches[rows])
        return self._replace(probabilities=shared)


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
    learnt_groups: frozenset[str] = dataclasses.field(default=frozenset(), repr=False)  # digests of their names
    glass: int | None = None  # the class of blank tiles: see jaxkd.data.glass
    known: Known | None = dataclasses.field(default=None, repr=False)
    group_by: str = ""  # the pattern that found the names of `learnt_groups`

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
        on_cpu = 4 if self.architecture == "texture" else 8  # which runs several networks on each tile
        pixels = (on_cpu if jax.default_backend() == "cpu" else 128) * 192**2
        return jax.local_device_count() * min(256, 1 << (max(1, pixels // (height * width)).bit_length() - 1))

    @functools.cached_property
    def digest(self) -> str:
        """Differs between any two models that could predict differently."""
        described = json.dumps(
            [self.architecture, self.options, self.classes, self.glass, dataclasses.asdict(self.preprocessing)]
        )
        return hashlib.sha256((described + weights.digest(self.variables)).encode()).hexdigest()[:32]

    def has_learnt(self, digests: Sequence[str] | np.ndarray, tiles: Sequence[Tile]) -> np.ndarray:
        return learnt(self.learnt_from | self.learnt_groups, digests, tiles, self.group_by)

    def predict(self, images: ImageLike | Iterable[ImageLike], turns: bool = False) -> np.ndarray:
        """(images, classes) probabilities, for one image or many: uint8 arrays, Pillow images or paths.

        With `turns` they are the mean over each image's flips and quarter turns.
        """
        return self.judge(images, turns).probabilities

    def classify(self, images: ImageLike | Iterable[ImageLike], turns: bool = False) -> list[str]:
        """Each image's likeliest class, or `glass` for a blank one if no class is of blank tiles."""
        return self.names(self.judge(images, turns))

    def judge(self, images: ImageLike | Iterable[ImageLike], turns: bool = False) -> Verdicts:
        """The `probabilities` of `predict`, and which images are `blank` or `unfamiliar`."""
        runtime.tune_process()
        single = isinstance(images, Image.Image | str | Path) or getattr(images, "ndim", 4) < 4
        many: Any = [images] if single else images
        return self.over(_pixels, many, turns)

    def bare(self, verdicts: Verdicts) -> np.ndarray:
        """Which tiles are glass, and so of none of the classes."""
        return verdicts.blank & (self.glass == NO_CLASS)

    def names(self, verdicts: Verdicts) -> list[str]:
        places = zip(verdicts.probabilities.argmax(1), self.bare(verdicts), strict=True)
        return ["glass" if bare else self.classes[place] for place, bare in places]

    def over(
        self, read: Callable[[T], np.ndarray | None], items: Iterable[T], turns: bool = False, sketch: bool = False
    ) -> Verdicts:
        """Judges what `read` gives for each item. Reading runs on threads while the model does."""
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
        batches = map(np.stack, iter(lambda: list(itertools.islice(waiting, self.batch_size)), []))
        found = [self._no_verdicts(0, sketch)]
        for probabilities, blank, vectors in self.outputs(batches):
            strange = self.known.is_strange(vectors) if self.known else np.zeros(len(blank), bool)
            short = self.known.sketch(vectors) if self.known and sketch else np.zeros((len(blank), 0), np.float32)
            found.append(Verdicts(probabilities, blank, strange, short))
        verdicts = self._no_verdicts(len(readable), sketch)
        if any(readable):
            for whole, parts in zip(verdicts, zip(*found, strict=True), strict=True):
                by_view = np.concatenate(parts)
                mean = by_view.reshape(sum(readable), len(by_view) // sum(readable), *whole.shape[1:]).mean(1)
                whole[readable] = mean > 0.5 if whole.dtype == bool else mean
        return verdicts

    def _no_verdicts(self, count: int, sketch: bool) -> Verdicts:
        unread = np.full((count, len(self.classes)), np.nan, np.float32)
        return Verdicts(
            unread, np.zeros(count, bool), np.zeros(count, bool), np.zeros((count, SKETCH * sketch), np.float32)
        )

    def probabilities(self, batches: Iterable[np.ndarray], dtype: str = "auto") -> np.ndarray:
        found = (probabilities for probabilities, _, _ in self.outputs(batches, dtype))
        return np.concatenate([np.zeros((0, len(self.classes)), np.float32), *found])

    def outputs(self, batches: Iterable[np.ndarray], dtype: str = "auto") -> Iterator[tuple[np.ndarray, ...]]:
        """The one path from prepared tiles, which training's scores take too.

        For each batch it gives the probabilities, which tiles are blank, and the pooled features.
        """
        program = _compiled(self.network, self.preprocessing.input_size, runtime.compute_dtype(dtype), self.glass)
        for found in in_full_batches(functools.partial(program, self._on_device), batches, self.batch_size):
            if not np.isfinite(found[0]).all():
                raise Refusal(
                    "The model's outputs are NaN: its training diverged. Lower train.learning_rate, in a new workdir."
                )
            yield found

    def save(self, folder: str | Path) -> None:
        """Writes a new folder with model.json and model.safetensors."""
        if Path(folder).exists():
            raise Refusal(f"{folder} exists already. Save the model somewhere else.")
        tensors = traverse_util.flatten_dict(
            self.variables | ({"known": self.known._asdict()} if self.known else {}), sep="/"
        )
        description = {
            "format": FORMAT,
            "architecture": self.architecture,
            "options": self.options,
            "classes": self.classes,
            "tile_size": self.tile_size,
            "mpp": self.mpp,
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "glass": self.glass,
            "group_by": self.group_by,
            "learnt_groups": sorted(self.learnt_groups),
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
        variables = traverse_util.unflatten_dict(weights.read(folder / "model.safetensors"), sep="/")
        known = Known(**variables.pop("known")) if "known" in variables else None
        return Classifier(
            stored["architecture"],
            stored["options"],
            tuple(stored["classes"]),
            tuple(stored["tile_size"]),
            stored["mpp"],
            Preprocessing(tuple(steps["working_size"]), tuple(steps["input_size"]), stain),
            variables,
            frozenset(stored["learnt_from"]),
            frozenset(stored.get("learnt_groups", ())),  # format 1 has none of these
            stored.get("glass"),
            known,
            stored.get("group_by", ""),
        )
    except (KeyError, TypeError) as error:
        raise Refusal(f"{folder / 'model.json'} is incomplete ({error}). Restore it from a copy.") from None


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


def forward(
    network: Network, size: Size, dtype: DTypeLike, glass: int | None, variables: Tree, tiles: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    bound = network.bind(variables)
    maps = bound.features(network.normalise(resize(tiles, size), dtype))
    blank = jnp.zeros(len(tiles), bool) if glass is None else is_blank(jnp, tiles)
    return overrule(jnp, jax.nn.softmax(bound.head(maps)), blank, glass), blank, bound.pool(maps)


@functools.lru_cache(maxsize=16)
def _compiled(network: Network, size: Size, dtype: DTypeLike, glass: int | None) -> Callable[[Tree, np.ndarray], Any]:
    return devices.on_every_device(functools.partial(forward, network, size, dtype, glass))
