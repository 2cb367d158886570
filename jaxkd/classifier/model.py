"""A model with all that prediction needs, and the one path from pixels to a class. On a CPU it needs no JAX."""

import dataclasses
import functools
import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from jaxkd.classifier.adapting import SKETCH, sketched
from jaxkd.classifier.embedding import Source, embed
from jaxkd.classifier.engines import Engine, Graphs, onnx_engine
from jaxkd.classifier.familiarity import Known, NearestKnown
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.folders import file_tile
from jaxkd.data.leaks import Seen
from jaxkd.data.store import Store
from jaxkd.hardware.machine import has_accelerator
from jaxkd.images.decode import Unreadable, kind_of, to_array
from jaxkd.images.glass import BLANK_TESTS, NO_CLASS, overrule
from jaxkd.images.preprocessing import Preprocessing
from jaxkd.images.resize import Size
from jaxkd.images.scale import Scale, check_mpp
from jaxkd.support import trees
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal
from jaxkd.support.threads import progress

if TYPE_CHECKING:
    from jaxkd.classifier.forward import Forward
    from jaxkd.models.network import Network

log = logging.getLogger(__name__)
ImageLike = np.ndarray | Image.Image | str | Path
Images = ImageLike | Iterable[ImageLike]


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    architecture: str
    options: dict[str, Any]  # of the architecture
    classes: tuple[str, ...]
    tile_size: Size
    mpp: float | None
    preprocessing: Preprocessing
    variables: trees.Tree = dataclasses.field(repr=False)
    seen: Seen = dataclasses.field(default=Seen(), repr=False)  # so that no later run scores on it
    glass: int | None = None  # what becomes of blank tiles: see `glass_class`
    known: Known | NearestKnown | None = dataclasses.field(default=None, repr=False)
    colours: Mapping[str, str] = dataclasses.field(default_factory=dict)  # the user's own, by class
    dtype: str = "auto"  # as `train.dtype`
    graphs: Graphs | None = dataclasses.field(default=None, repr=False)
    not_tissue: tuple[str, ...] = ()  # the classes whose areas are not counted
    blank_test: str = "detail"
    in_jax: bool = False  # even on a CPU: for the reference, and for weights that are about to change

    def predict(self, images: Images, turns: bool = False, mpp: float | None = None) -> np.ndarray:
        """(images, classes) probabilities, for one image or many: uint8 arrays, Pillow images or paths.

        With `turns` they are the mean over each image's flips and quarter turns. `mpp` is for images whose
        names do not say their µm/px.
        """
        return self.judge(images, turns, mpp).probabilities

    def classify(self, images: Images, turns: bool = False, mpp: float | None = None) -> list[str]:
        """Each image's likeliest class, or `glass` for a blank one if no class is of blank tiles."""
        return self.judge(images, turns, mpp).names(self.classes)

    def judge(self, images: Images, turns: bool = False, mpp: float | None = None) -> Verdicts:
        """The `probabilities` of `predict`, and which images are `blank` or `unfamiliar`."""
        return self.over(self._source(images, mpp), turns)

    def embed(self, images: Images, mpp: float | None = None) -> np.ndarray:
        """(images, width): the features that the head judges by. For a slide's, with places, see `jaxkd.embed`."""
        return self.features(self._source(images, mpp))

    def _source(self, images: Images, mpp: float | None) -> Source[ImageLike]:
        check_mpp("mpp", mpp)
        single = isinstance(images, Image.Image | str | Path) or getattr(images, "ndim", 4) in (0, 2, 3)
        many: Any = [images] if single else images
        return Source(functools.partial(self._read, mpp), many)

    def judge_stored(self, store: Store, rows: np.ndarray) -> Verdicts:
        return self.over(self.stored(store, rows))

    def stored(self, store: Store, rows: np.ndarray) -> Source[int]:
        read = functools.partial(store.pixels, scale=self.scale)
        return Source(read, progress(rows.tolist(), "Embedding tiles"), cached=not self.in_jax)

    def features(self, source: Source[Any]) -> np.ndarray:
        """A row for each item, all of which must be readable."""
        found = [each.features[:, 0] for each in embed(self.engine, source)]
        return np.concatenate(found) if found else np.zeros((0, 0), np.float32)

    def over(self, source: Source[Any], turns: bool = False, sketch: bool = False) -> Verdicts:
        def unread(count: int) -> Verdicts:
            return Verdicts.of(np.full((count, len(self.classes)), np.nan, np.float32), sketch_width=SKETCH * sketch)

        def is_blank(tile: np.ndarray) -> bool:
            return self.is_blank(np, tile[None])[0]

        # A slide's mask has judged glass already, with the surroundings to go by.
        parts, lone = [unread(0)], self.glass is not None and not source.place
        for readable, features, blank in embed(self.engine, source, turns, is_blank if lone else None):
            parts.append(unread(len(readable)))
            if readable.any():
                by_pose = self.engine.head(features.reshape(-1, features.shape[-1])).reshape(*features.shape[:2], -1)
                for whole, found in zip(
                    parts[-1], self.verdicts(by_pose.mean(1), blank, features, sketch), strict=True
                ):
                    whole[readable] = found
        return Verdicts.joined(parts)

    def verdicts(
        self, probabilities: np.ndarray, blank: np.ndarray, features: np.ndarray | None = None, sketch: bool = False
    ) -> Verdicts:
        """From the head's probabilities, and (tiles, poses, width) `features`."""
        if not np.isfinite(probabilities).all():
            raise Refusal(
                "The model's outputs are NaN: its training diverged. Lower train.learning_rate, in a new workdir."
            )
        blank = blank & (self.glass is not None)
        found = Verdicts.of(overrule(np, probabilities, blank, self.glass), blank & (self.glass == NO_CLASS))
        if self.known and features is not None:
            strange = np.mean([self.known.is_strange(each) for each in features.swapaxes(0, 1)], 0) > 0.5
            short = sketched(self.known.standardised(features.mean(1))) if sketch else found.sketches
            found = found._replace(unfamiliar=strange, sketches=short)
        return found._replace(blank=blank)

    def is_blank(self, xp: Any, tiles: Any) -> Any:
        """For a batch at the working size. `xp` is numpy or jax.numpy."""
        return BLANK_TESTS[self.blank_test](xp, tiles, self.scale.working_mpp)

    @property
    def scale(self) -> Scale:
        return Scale(self.tile_size, self.mpp, self.preprocessing.working_size)

    @property
    def is_tissue(self) -> list[bool]:
        """For each class, whether its area counts as tissue."""
        return [place != self.glass and name not in self.not_tissue for place, name in enumerate(self.classes)]

    @functools.cached_property
    def digest(self) -> str:
        """Of the network and its weights."""
        described = json.dumps(
            [self.architecture, self.options, dataclasses.asdict(self.preprocessing)], sort_keys=True
        )
        return key_of(described, trees.digest(self.variables))

    @property
    def own_graphs(self) -> Graphs | None:
        """Those that it carries, unless its weights have changed since."""
        return self.graphs if self.graphs and self.graphs.source == self.digest else None

    @functools.cached_property
    def network(self) -> "Network":
        from jaxkd.models import registry

        return registry.build(self.architecture, len(self.classes), **self.options)

    @functools.cached_property
    def forward(self) -> "Forward":
        from jaxkd.classifier.forward import Forward

        return Forward(self.network, self.preprocessing, self.variables)

    @functools.cached_property
    def engine(self) -> Engine:
        if not self.in_jax and not has_accelerator() and (graphs := self.own_graphs or self.derived_graphs(keep=True)):
            return onnx_engine(graphs)
        from jaxkd.classifier.jax_engine import jax_engine

        return jax_engine(self.forward, self.dtype)

    def derived_graphs(self, keep: bool) -> Graphs | None:
        """In float32. None if the network has no ONNX form."""
        from jaxkd.classifier.deriving import float32_graphs
        from jaxkd.runtime.builder import Untranslatable

        try:
            return float32_graphs(self.forward, keep)._replace(source=self.digest)
        except Untranslatable as cause:
            log.info("%s It runs in JAX, which on a CPU is slower.", cause)
            return None

    def _read(self, mpp: float | None, image: ImageLike) -> np.ndarray:
        try:
            if isinstance(image, str | Path):
                if kind_of(path := Path(image).expanduser(), max(self.tile_size)) == "slide":
                    raise Refusal(
                        f"{image} is a slide, and would be taken for one tile. Give it to jaxkd.predict or jaxkd.embed."
                    )
                tile = file_tile(path, str(image))
                return self.scale.bring(tile.pixels(), tile.mpp or mpp)
            return self.scale.bring(to_array(image) if isinstance(image, Image.Image) else _as_rgb(image), mpp)
        except Unreadable as error:
            raise Refusal(f"{image} cannot be read: {error}.") from None


def _as_rgb(image: Any) -> np.ndarray:
    array = np.asarray(image)
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise Refusal(f"An image is {array.dtype} of shape {array.shape}. Give uint8 of shape (height, width, 3).")
    return array if array.shape[2:] == (3,) else to_array(Image.fromarray(array))
