"""Which tiles train, validate and test. Tiles go by their row numbers."""

import collections
import itertools
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from jaxkd.data.glass import is_blank
from jaxkd.data.sources import groups_in, listed_names
from jaxkd.data.tiles import Tile, canonical, group_digest, slide_names
from jaxkd.errors import Refusal, some

_GROUP_DRAWS = 300


def _share_of(count: int, share: float) -> int:
    """Rounded down, as in the paper, but never to nothing."""
    return max(1, math.floor(count * share + 1e-9))


def _shuffled_classes(rows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    return [random.permutation(rows[labels[rows] == label]) for label in np.unique(labels[rows])]


def sample(tiles: list[Tile], most: int, seed: int) -> list[Tile]:
    return [tiles[row] for row in np.sort(np.random.default_rng([seed, 6]).permutation(len(tiles))[:most])]


def subsample(
    rows: np.ndarray, labels: np.ndarray, random: np.random.Generator, share: float = 1, most: int | None = None
) -> np.ndarray:
    """A share of each class. With one seed, a smaller share is part of a larger one."""
    classes = _shuffled_classes(rows, labels, random)
    return np.sort(np.concatenate([each[: _share_of(len(each), share)][:most] for each in classes]))


def hold_out_tiles(
    rows: np.ndarray, labels: np.ndarray, digests: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """A share of each class. Copies of one image are all held out, or none is."""
    held: dict[str, bool] = {}
    copies = collections.Counter(digests[rows])
    for members in _shuffled_classes(rows, labels, random):
        room = _share_of(len(members), 1 - share)
        for digest in digests[members]:
            if digest not in held:
                held[digest] = room <= 0
                room -= copies[digest]
    return rows[[held[digest] for digest in digests[rows]]]


def hold_out_groups(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Whole groups: of many random choices, the one that comes nearest to `share` of every class."""
    names, group_of = np.unique(groups[rows], return_inverse=True)
    if len(names) < 2:
        raise Refusal(
            f"All the tiles to divide are of the group {names[0]}, so none can be held out. Add another "
            "slide's tiles, or set data.test_share and data.validation_share to 0."
        )
    classes, class_of = np.unique(labels[rows], return_inverse=True)
    shares = np.zeros((len(names), len(classes)))
    np.add.at(shares, (group_of, class_of), 1)
    shares /= shares.sum(0)

    def draw() -> tuple[float, np.ndarray]:
        order = random.permutation(len(names))
        held = shares[order].cumsum(0)[:-1]
        # Above all, every class must be learnt; and then be scored.
        cost = 100 * (held > 1 - 1e-9).sum(1) + (held == 0).sum(1) + np.abs(held - share).mean(1)
        return cost.min(), order[: cost.argmin() + 1]

    _, chosen = min((draw() for _ in range(_GROUP_DRAWS)), key=lambda drawn: drawn[0])
    return rows[np.isin(group_of, chosen)]


def learnt(
    seen: frozenset[str], digests: Sequence[str] | np.ndarray, tiles: Sequence[Tile], group_by: str = ""
) -> np.ndarray:
    """A bool for each tile: a model has `seen` it, or its slide. Those are digests of pixels and of slides' names.

    `group_by` is the pattern that the model found its slides' names with.
    """
    same = np.isin(digests, list(seen))
    named = zip(tiles, groups_in(tiles, group_by), strict=True)
    found = np.array(
        [any(group_digest(name) in seen for name in {*slide_names(tile), own} - {""}) for tile, own in named]
    )
    groups = {tile.group for tile in itertools.compress(tiles, found)}
    for tile in itertools.compress(tiles, same):
        # Blank glass can be the same to the last pixel on two slides, so it says nothing of the rest.
        if tile.group and tile.group not in groups and not is_blank(np, tile.pixels()[None])[0]:
            groups.add(tile.group)
    return same | found | np.isin([tile.group for tile in tiles], list(groups - {""}))


def spatial_blocks(tiles: Sequence[Tile]) -> np.ndarray:
    """Each tile's block, of 16: the tiles of one slide are halved across their longer extent, again and again."""
    places, block_of = np.array([tile.place for tile in tiles]), np.zeros(len(tiles), int)
    for cut in (8, 4, 2, 1):
        for members in [np.flatnonzero(block_of == block) for block in np.unique(block_of)]:
            along = places[members, np.ptp(places[members], axis=0).argmax()]
            block_of[np.array_split(members[np.argsort(along, kind="stable")], 2)[1]] += cut
    return block_of


def bach_patients(tiles: Sequence[Tile]) -> np.ndarray:
    """The test photos of eva's patient-disjoint split of BACH, which goes by the original numbering."""
    order = sorted(range(len(tiles)), key=lambda row: (tiles[row].label, tiles[row].name))
    found = [(tiles[row].label, PurePosixPath(tiles[row].name).stem[-3:]) for row in order]
    classes = ("Benign", "InSitu", "Invasive", "Normal")
    if found != [(label, f"{number:03}") for label in classes for number in range(1, 101)]:
        raise Refusal(
            "data.test_list=bach_patients needs BACH's own 400 photos, numbered 001 to 100 in each of "
            f"{some(classes)}. Use those, or give a list of your own."
        )
    return np.sort(np.array(order)[np.r_[41:90, 139:169, 240:273, 345:368]])


def listed(tiles: Sequence[Tile], source: str) -> np.ndarray:
    """The tiles that a list names, each by its file name or by any longer end of its path."""
    if not source:
        return np.zeros(0, int)
    if source == "bach_patients":
        return bach_patients(tiles)
    path = Path(source).expanduser()
    by_file = collections.defaultdict(list)
    for row, tile in enumerate(tiles):
        by_file[PurePosixPath(tile.name).name].append(row)

    def agreement(parts: tuple[str, ...], row: int) -> int:
        pairs = zip(parts[::-1], PurePosixPath(canonical(tiles[row].path)).parts[::-1], strict=False)
        return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(parts))

    rows, unknown = set(), []
    for name in map(canonical, listed_names(path)):
        parts = PurePosixPath(name).parts
        depths = {row: agreement(parts, row) for row in by_file[PurePosixPath(name).name]}
        enough = max([min(len(parts), 2), *depths.values()])
        best = [row for row, depth in depths.items() if depth == enough]
        if len({tiles[row].path for row in best}) > 1:
            raise Refusal(f"{path}: {name} could be {some(tiles[row].name for row in best)}. Add its folder.")
        rows.update(best)
        if not best:
            unknown.append(name)
    if unknown:
        raise Refusal(f"{path} names tiles that the data lacks: {some(unknown, 3)}. Check it and data.path.")
    if not rows:
        raise Refusal(f"{path} names no tiles. Put one file name on each line.")
    return np.array(sorted(rows))
