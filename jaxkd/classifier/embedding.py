"""From anything that can be read as a tile to its features. Reading, the cache and the network share the cores."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from jaxkd.classifier.engines import Engine
from jaxkd.images.decode import digest
from jaxkd.images.glass import is_blank
from jaxkd.images.resize import poses
from jaxkd.images.scale import Scale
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
    # Its mask has judged glass already, with the surroundings to go by.
    place: Callable[[T], str] | None = None


class Embedded(NamedTuple):
    """For a run of items."""

    readable: np.ndarray
    features: np.ndarray  # (readable items, poses, width)
    blank: np.ndarray  # of the readable items


class _Item(NamedTuple):
    features: list[np.ndarray]  # for each pose; none if it cannot be read
    blank: bool
    new: dict[str, bytes]  # for the cache


def embed(engine: Engine, scale: Scale, source: Source[T], turns: bool = False) -> Iterator[Embedded]:
    def recalled(name: str) -> _Item | None:
        keys = cache.get([name])[0]
        found = cache.get(keys.decode().split()) if keys else [None]
        return None if None in found else _Item([np.frombuffer(each or b"", np.float32) for each in found], False, {})

    def work(items: list[T]) -> list[_Item]:
        names = [cache.key_of(engine.key, scale, turns, source.place(each)) if source.place else "" for each in items]
        known = [recalled(name) if name else None for name in names]
        tiles = [source.read(item) for item, found in zip(items, known, strict=True) if not found]
        fresh = iter(_embed_tiles(engine, scale, tiles, turns, source, itertools.compress(names, map(_absent, known))))
        return [found or next(fresh) for found in known]

    size = max(1, engine.batch_size // (8 if turns else 1))
    done = itertools.chain.from_iterable(ahead(work, batched(source.items, size), 2 * CORES, CORES))
    for chunk in batched(done, _CHUNK):
        cache.put({key: value for item in chunk for key, value in item.new.items()})
        whole = [item for item in chunk if item.features]
        readable = np.array([bool(item.features) for item in chunk])
        yield Embedded(readable, np.array([item.features for item in whole]), np.array([i.blank for i in whole], bool))


def _absent(found: _Item | None) -> bool:
    return found is None


def _embed_tiles(
    engine: Engine, scale: Scale, tiles: list[np.ndarray | None], turns: bool, source: Source[T], names: Iterable[str]
) -> list[_Item]:
    views = [[] if tile is None else poses(tile) if turns else [tile] for tile in tiles]
    flat = list(itertools.chain.from_iterable(views))
    keys = [f"{engine.key}{digest(view)}" for view in flat] if source.cached else [""] * len(flat)
    stored = cache.get(keys) if source.cached else [None] * len(flat)
    missing = [view for view, found in zip(flat, stored, strict=True) if found is None]
    computed = iter(engine.embed(np.stack(missing)) if missing else ())
    rows = iter(zip(keys, stored, strict=True))
    items = []
    for own, name in zip(views, names, strict=True):
        pairs = list(itertools.islice(rows, len(own)))
        features = [next(computed) if found is None else np.frombuffer(found, np.float32) for _, found in pairs]
        new = {key: each.tobytes() for (key, found), each in zip(pairs, features, strict=True) if key and not found}
        if name and own and source.cached:
            new[name] = " ".join(key for key, _ in pairs).encode()
        blank = bool(own and not source.place and is_blank(np, own[0][None], scale.working_mpp)[0])
        items.append(_Item(features, blank, new))
    return items
