"""What a method is given, and what it gives back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxkd.images.resample import resize
from jaxkd.images.resize import Size
from jaxkd.images.scale import middle
from jaxkd.images.views import Views
from jaxkd.models.network import Network
from jaxkd.support.trees import Tree

Settings = Mapping[str, Array]  # the config's `loss` section, `tiles_per_class`, and `progress` from 0 to 1


@dataclasses.dataclass(frozen=True)
class Bound:
    """A network with its weights. The learner's is in train mode; a teacher's is frozen, in eval mode."""

    network: Network
    size: Size
    dtype: DTypeLike
    variables: Tree
    train: bool
    field: tuple[float, float] = (1, 1)  # the share of a tile that it sees, if it learnt at another scale
    fixed_statistics: bool = False  # BatchNorm keeps those that it has, even in train mode
    frozen_stages: int = 0  # the first so many are in eval mode, and get no gradient

    def inputs(self, pixels: Array) -> Array:
        return self.network.normalise(pixels, self.dtype)

    def within_field(self, images: Array) -> Array:
        """The part of whole tiles, or of their maps, that this network sees."""
        height, width = (max(1, round(side * share)) for side, share in zip(images.shape[1:3], self.field, strict=True))
        return middle(jnp, images, (height, width))

    def whole_inputs(self, pixels: Array) -> Array:
        """Whole tiles, at this network's own scale and input size."""
        return self.inputs(resize(self.within_field(pixels), self.size))

    def apply(
        self, method: str, *arguments: Any, stats: Tree | None = None, key: Array | None = None
    ) -> tuple[Any, Tree]:
        """One of the network's methods, and the batch statistics after it."""
        if method in ("__call__", "features") and (self.fixed_statistics or self.frozen_stages):
            (maps,) = arguments
            for index in range(self.network.stages):
                maps, stats = self.apply("stage", index, maps, stats=stats, key=key)
            return (maps if method == "features" else self.apply("head", maps, key=key)[0]), stats or {}
        frozen = method == "stage" and arguments[0] < self.frozen_stages
        train = self.train and not frozen and (method == "head" or not self.fixed_statistics)
        variables = self.variables if stats is None else {**self.variables, "batch_stats": stats}
        rngs = None if key is None else {"dropout": key}
        output, changed = self.network.apply(
            variables, *arguments, train, method=method, rngs=rngs, mutable=["batch_stats"]
        )
        return jax.lax.stop_gradient(output) if frozen else output, changed.get("batch_stats", {})

    def whole(self, pixels: Array, key: Array | None = None) -> tuple[Array, Tree]:
        """The logits for whole tiles, and the batch statistics after them."""
        return self.apply("__call__", self.whole_inputs(pixels), key=key)

    def stage_maps(self, pixels: Array, key: Array | None = None) -> tuple[list[Array], Tree]:
        """Each stage's maps of whole tiles, and the batch statistics after them."""
        maps, stats = [self.whole_inputs(pixels)], self.variables.get("batch_stats", {})
        for index in range(self.network.stages):
            found, stats = self.apply("stage", index, maps[-1], stats=stats, key=key)
            maps.append(found)
        return maps[1:], stats

    def grid(self, maps: Array) -> Array:
        """A stage's maps as (batch, height, width, channels)."""
        return cast(Array, self.network.apply(self.variables, maps, self.size, method="as_grid"))

    def over_crops(self, stats: Tree, crops: Array, key: Array) -> tuple[Array, Tree]:
        """Maps the crop axis and never the examples, or BatchNorm would see batches of one."""

        def one(view: Array, key: Array) -> tuple[Array, Tree]:
            return self.apply("__call__", self.inputs(view), stats=stats, key=key)

        logits, each = jax.vmap(one)(crops, jax.random.split(key, len(crops)))
        return logits, jax.tree.map(lambda stat: jnp.mean(stat, 0), each)


class Models(NamedTuple):
    student: Bound
    teacher: Bound | None  # only a `convolutional` or `hinted` method can count on it: see `Batch.teacher_logits`
    own: Tree  # the parameters that the method owns, which are trained with the student and then dropped


class Batch(NamedTuple):
    """Views are float32 RGB from 0 to 255. XLA does not compute one that the method leaves unused."""

    global_view: Array
    local_views: Array  # (crops, batch, side, side, 3)
    labels: Array  # -1 for an unlabelled tile
    enlarged_view: Array | None = None  # one local crop, at the global size
    teacher_logits: Array | None = None  # for a method that is taught
    teacher_maps: Array | None = None  # its last stage's, in their place, for one that is hinted too

    @classmethod
    def of(cls, views: Views, key: Array, tiles: Array, labels: Array, size: Size) -> "Batch":
        global_key, local_key = jax.random.split(key)
        enlarged = views.enlarged(local_key, tiles, size)
        return cls(views.whole(global_key, tiles, size), views.local(local_key, tiles), labels, enlarged)


class Outcome(NamedTuple):
    loss: Array
    stats: Tree
    measured: dict[str, Array]  # for each example; the log has their means


class Method(NamedTuple):
    loss: Callable[[Models, Batch, Array, Settings], Outcome]
    taught: bool = False  # by a teacher
    memorised: bool = False  # its teacher judges each tile once, and not each view
    unlabelled: bool = False  # its batches hold unlabelled tiles too
    crops: bool = False  # uses the local views
    convolutional: bool = False  # works on feature maps
    own: Callable[[Models, Array], Tree] | None = None  # makes its own parameters
    hinted: bool = False  # by its teacher's last maps
    code: str = ""  # a digest of a plug-in's source
