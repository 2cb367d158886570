"""Unlabelled tiles, kept clear of the labelled ones and of everything that is held out."""

import dataclasses
import itertools

import numpy as np
from ml_collections import ConfigDict

from jaxkd.data.sources import find_tiles, with_groups
from jaxkd.data.splits import sample
from jaxkd.data.store import Store
from jaxkd.data.tiles import Tile, slide_names


def find_pool(blank: list[Tile], config: ConfigDict, most: int) -> list[Tile]:
    """A table's `blank` rows and `data.unlabelled`; of a larger pool, only as many as the run can use."""
    tiles = blank + (find_tiles(config.data.unlabelled) if config.data.unlabelled else [])
    if tiles and config.data.group_by:
        tiles = with_groups(tiles, config.data.group_by)
    return [dataclasses.replace(tile, label="") for tile in sample(tiles, most, config.seed)]


def clear_pool(store: Store, sides: np.ndarray, notes: list[str]) -> None:
    """Marks as unused each unlabelled tile that repeats another, or comes from a held-out slide."""
    groups, pool = np.array([tile.group for tile in store.tiles]), sides == "unlabelled"
    first = np.zeros(len(sides), bool)
    first[np.flatnonzero(pool)[np.unique(store.digests[pool], return_index=True)[1]]] = True
    held, trained = np.isin(sides, ("validation", "test")), sides == "train"
    names = list(map(slide_names, store.tiles))
    held_names, trained_names = (set[str]().union(*itertools.compress(names, side)) for side in (held, trained))
    only_held = held_names - trained_names
    leaking = pool & (np.isin(store.digests, store.digests[held]) | [not only_held.isdisjoint(own) for own in names])
    sides[leaking | pool & (~first | np.isin(store.digests, store.digests[trained]))] = "unused"
    if leaking.any():
        notes.append(f"{leaking.sum()} unlabelled tile(s) are held-out tiles or from their slides, and are left out.")
    if len(set(groups[~pool]) - {""}) > 1 and (groups[sides == "unlabelled"] == "").any():
        notes.append("The unlabelled tiles have no groups, so some may be from held-out slides. Set data.group_by.")
