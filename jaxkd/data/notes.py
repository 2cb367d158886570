"""What the user should know about a run's tiles and their split."""

import collections
from collections.abc import Iterator

from jaxkd.data.dataset import Dataset
from jaxkd.images.scale import SAME_SCALE
from jaxkd.support.errors import some


def groups_found(dataset: Dataset) -> str:
    counts = collections.Counter(tile.group for tile in dataset.store.tiles if tile.label)
    if not any(counts):
        return "Groups: none is known, so held-out tiles may share slides with training tiles. See data.group_by."
    listed = some((f"{name or 'unknown'} ({count})" for name, count in sorted(counts.items())), 12)
    return f"{len(counts)} group(s), with their labelled tiles: {listed}."


def notes_on(dataset: Dataset) -> Iterator[str]:
    store, tests = dataset.store, dataset.tiles("test")
    height, width = store.scale.tile_size
    usual = store.scale.mpp
    if usual and (scales := {tile.mpp for tile in store.tiles if tile.mpp and abs(tile.mpp / usual - 1) > SAME_SCALE}):
        yield f"Tiles at {some(sorted(scales))} µm/px are scaled to {usual}, and cut or mirrored to one size."
    elif len(store.sizes) > 1:
        yield f"The tiles come in {len(store.sizes)} sizes. All are scaled to the usual one, {width}×{height} px."
    elif height != width:
        yield f"The tiles are {width}×{height} px, and keep that shape."
    labelled = [(tile, digest) for tile, digest in zip(store.tiles, store.digests, strict=True) if tile.label]
    labels_of = collections.defaultdict(set)
    for tile, digest in labelled:
        labels_of[digest].add(tile.label)
    if copies := len(labelled) - len(labels_of):
        yield f"{copies} tile(s) repeat another's pixels. No copy is on both sides of the split."
    if torn := [tile.name for tile, digest in labelled if len(labels_of[digest]) > 1]:
        yield f"The same pixels have different labels in {some(torn)}."
    tested = {tile.label for tile in tests}
    if tests and (unscored := sorted(set(dataset.classes) - tested)):
        yield f"No test tile is of {some(unscored, 20)}, so that cannot be scored."
    if unlearnt := sorted(tested - set(dataset.classes)):
        yield f"No training tile is of {some(unlearnt, 20)}, so those test tiles all count as mistakes."
    if len({tile.group for tile, _ in labelled}) > 1 and not all(tile.group for tile in dataset.tiles("unlabelled")):
        yield "Some unlabelled tiles have no group, so they may be from held-out slides. Set data.group_by."
    groups = {tile.group for tile in tests if tile.group}
    if shared := groups & {tile.group for tile in dataset.tiles("train")}:
        yield f"Test and training tiles share the groups {some(sorted(shared))}, so this is a within-slide score."
    elif groups:
        yield f"The test tiles come from {len(groups)} group(s) that gave no training tile."
