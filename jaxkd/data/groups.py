"""Finds each tile's group: the slide or patient that a split must keep whole."""

import collections
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal, some


def groups_in(tiles: Sequence[Tile], pattern: str) -> list[str]:
    """What `pattern` finds in each tile's name, if anything: its brackets' contents, or the whole match."""
    found = (re.search(pattern, name) for name in _below_common_folder([tile.name for tile in tiles]))
    return [("-".join(filter(None, match.groups())) or match[0]) if match else "" for match in found]


def with_groups(sources: Sequence[list[Tile]], pattern: str) -> list[Tile]:
    """The tiles of several sources. One that knows its groups keeps them, if the pattern is for the others."""
    if not pattern:
        return [tile for source in sources for tile in source]
    tiles, found = [], [groups_in(source, pattern) for source in sources]
    for source, groups in zip(sources, found, strict=True):
        if not any(groups) and len(sources) > 1 and all(tile.group for tile in source):
            groups = [tile.group for tile in source]
        if missed := [tile.name for tile, group in zip(source, groups, strict=True) if not group]:
            raise Refusal(f"data.group_by={pattern!r} finds nothing in {some(missed, 3)}. Mend the pattern.")
        pairs = list(zip(source, groups, strict=True))
        if len({tile.group for tile in source}) < len(set(groups)) and all(tile.has_tables_group for tile in source):
            # The pattern finds the slides of the table's patients, who must still be kept whole.
            tiles += [dataclasses.replace(tile, slide_names=(*tile.slide_names, name)) for tile, name in pairs]
        else:
            tiles += [dataclasses.replace(tile, group=group) for tile, group in pairs]
    return tiles


def with_patients(tiles: Sequence[Tile]) -> list[Tile]:
    """A tile that knows only its slide joins the group, such as a patient, that the slide has elsewhere."""
    owners = collections.defaultdict(set)
    for tile in tiles:
        if tile.has_tables_group:
            for slide in tile.slides:
                owners[slide].add(tile.group)
    only = {slide: groups.pop() for slide, groups in owners.items() if len(groups) == 1}
    return [
        dataclasses.replace(tile, group=only[tile.group], slide_names=(*tile.slide_names, tile.group))
        if tile.group in only
        else tile
        for tile in tiles
    ]


def refuse_classes_as_groups(tiles: Sequence[Tile], pattern: str) -> None:
    """If no class is in two groups, nothing that is held out can have been learnt."""
    pairs = {(tile.label, tile.group) for tile in tiles}
    if pattern and len(pairs) == len(dict(pairs)) == len({group for _, group in pairs}) > 1:
        raise Refusal(
            f"data.group_by={pattern!r} finds the classes ({some(sorted(group for _, group in pairs))}), so every "
            "held-out tile would be of a class that training lacks. Make it find the slide or patient."
        )


def _below_common_folder(names: list[str]) -> list[str]:
    """A table may give absolute paths, and the folders that all of them share say nothing of any one tile."""
    if not names or not all(Path(name).is_absolute() for name in names):
        return names
    shared = os.path.commonpath([Path(name).parent for name in names])
    return [Path(name).relative_to(shared).as_posix() for name in names]
