"""Published splits: the tiles that a list names."""

import collections
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from jaxkd.data.sources import listed_names
from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical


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
    return np.sort(np.array(order)[np.r_[41:59, 60:90, 139:169, 240:258, 260:273, 345:368]])


def shared_end(first: str, second: str) -> int:
    """How many parts two paths have in common at their ends."""
    ends = [PurePosixPath(canonical(path)).parts[::-1] for path in (first, second)]
    return next((depth for depth, (a, b) in enumerate(zip(*ends, strict=False)) if a != b), len(ends[0]))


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

    rows, unknown = set(), []
    for name in map(canonical, listed_names(path)):
        parts = PurePosixPath(name).parts
        depths = {row: shared_end(name, tiles[row].path) for row in by_file[PurePosixPath(name).name]}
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
