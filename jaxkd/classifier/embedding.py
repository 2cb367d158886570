"""From anything that can be read as a tile to its features. Reading, the cache and the network share the cores."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from jaxkd.classifier.engines import Engine
from jaxkd.images.decode import digest
from jaxkd.images.resize import poses
from jaxkd.support import cache
from jaxkd.support.threads import CORES, ahead, batched

T = TypeVar("T")
_CHUNK = 256  # tiles that are given out together, since a kernel head reads all of its landmarks for each call


@dataclasses.dataclass(frozen=True)
class Source(Generic[T]):
    """`read` gives an item's pixels at the model's scale, or None if it cannot."""

    read: Callable[[T], np.ndarray | None]
    items: Iterable[T]
    cached: bool = False
    # For a slide's cells: a lasting name for each, by which its features are found without reading it.
    place: Callable[[T], str] | None = None


class Embedded(NamedTuple):
    """For a run of items."""

    readable: np.ndarray
    features: np.ndarray  # (readable items, poses, width)
    blank: np.ndarray  # of the readable items


@dataclasses.dataclass
class _Item:
    views: list[np.ndarray]  # its poses, if it had to be read and could be
    keys: list[str]  # theirs in the cache
    features: list[bytes | None]
    blank: bool = False
    new: dict[str, bytes] = dataclasses.field(default_factory=dict)  # for the cache


def embed(
    engine: Engine, source: Source[T], turns: bool = False, is_blank: Callable[[np.ndarray], bool] | None = None
) -> Iterator[Embedded]:
    def looked_up(item: T) -> _Item:
        place = cache.key_of(engine.key, turns, source.place(item)) if source.place else ""
        keys = (cache.get([place])[0] or b"").decode().split() if place else []
        if keys and all(features := cache.get(keys)):
            return _Item([], keys, features)
        if (tile := source.read(item)) is None:
            return _Item([], [], [])
        views = poses(tile) if turns else [tile]
        keys = [f"{engine.key}{digest(view)}" for view in views] if source.cached else []
        features = cache.get(keys) if keys else [None] * len(views)
        return _Item(
            views, keys, features, bool(is_blank and is_blank(tile)), {place: " ".join(keys).encode()} if place else {}
        )

    def work(given: list[T]) -> list[_Item]:
        items = list(map(looked_up, given))
        missing = [(item, pose) for item in items for pose, found in enumerate(item.features) if not found]
        computed = engine.embed(np.stack([item.views[pose] for item, pose in missing])) if missing else ()
        for (item, pose), features in zip(missing, computed, strict=True):
            item.features[pose] = content = features.tobytes()
            item.new |= {item.keys[pose]: content} if item.keys else {}
        return [dataclasses.replace(item, views=[]) for item in items]

    size = max(1, engine.batch_size // (8 if turns else 1))
    lead = CORES + _CHUNK // size // 2  # so that the cores have work while a chunk is stored and judged
    for chunk in batched(itertools.chain.from_iterable(ahead(work, batched(source.items, size), lead, CORES)), _CHUNK):
        cache.put({key: value for item in chunk for key, value in item.new.items()})
        whole = [item for item in chunk if item.features]
        features = np.array([[np.frombuffer(each or b"", np.float32) for each in item.features] for item in whole])
        yield Embedded(
            np.array([bool(item.features) for item in chunk]), features, np.array([each.blank for each in whole])
        )
