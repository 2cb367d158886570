"""What `jaxkd label` was given, and what its folder remembers beside the labels."""

import dataclasses
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxkd.config.loading import load_config
from jaxkd.data.groups import with_groups
from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_tiles
from jaxkd.data.store import usual_scale
from jaxkd.data.tiles import Tile, origin_of
from jaxkd.images.resize import Size
from jaxkd.slides.cutting import USUAL_SIZE, check_scale, scale_beside
from jaxkd.slides.finding import Inputs, SlideFile, named, sort_inputs
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import from_disk, read_json, to_disk, write_json
from jaxkd.support.tables import read_table

FORMAT = 1
MOST_TILES = 200_000  # in a gallery
LABELS, UNLABELLED, _MEMORY = "labels.csv", "unlabelled.csv", "labelling.json"
_OURS = (LABELS, UNLABELLED, "tiles", "outlined", "maps", "run.json", "open.html")


class Memory:
    """labelling.json. Threads may share it."""

    def __init__(self, out: Path) -> None:
        self.path, self.lock = out / _MEMORY, threading.Lock()
        if not self.path.exists() and (clashes := [name for name in _OURS if (out / name).exists()]):
            raise Refusal(
                f"{out} holds {some(clashes)} but is not a folder of jaxkd label. Choose another --out, and give "
                "earlier labels as --labelled."
            )
        self.content: dict[str, Any] = read_json(self.path) if self.path.exists() else {"format": FORMAT}
        if self.content.get("format", 0) > FORMAT:
            raise Refusal(f"{out} has format {self.content['format']}, from a later jaxkd. Upgrade jaxkd.")

    def get(self, key: str, absent: Any = None) -> Any:
        return self.content.get(key, absent)

    def keep(self, **changes: Any) -> None:
        with self.lock:
            write_json(self.path, self.content | changes)
            self.content = self.content | changes


@dataclasses.dataclass(frozen=True)
class Project:
    """It has slides or tiles, and not both."""

    out: Path
    memory: Memory
    config: ConfigDict  # for a run on the folder's two tables
    tile_size: Size
    slides: dict[str, SlideFile]
    tiles: list[Tile]
    labelled: list[Tile]  # to start from
    annotations: Path | None
    notices: list[str]

    @classmethod
    def opened(
        cls,
        inputs: Inputs,
        out: Path,
        config: ConfigDict,
        annotations: str | Path | None = None,
        labelled: Sequence[str | Path] = (),
        size: int | None = None,
        target_mpp: float | None = None,
        mpp: float | None = None,
        kind: str | None = None,
    ) -> "Project":
        check_scale(size, target_mpp)
        if (config.method, config.model.name, config.data.stain) != ("fewshot", "texture", "none"):
            raise Refusal(f"The page uses a texture model with no stain step. Train others on {out / LABELS}.")
        memory, columns = Memory(out), Columns(config.data.path_column, config.data.label_column, None)
        files, tiles = sort_inputs(inputs, out, kind, size or USUAL_SIZE, mpp, columns._replace(label=None), True)
        given = [[tile for tile in find_tiles(source, columns=columns) if tile.label] for source in labelled]
        if not all(given):
            raise Refusal(
                "--labelled gives no labels. Put the tiles in a folder for each class, or fill a label column."
            )
        known = with_groups(given, config.data.group_by)
        notices = [f"{len(tiles)} image(s) are not slides, and are left out."] if files and tiles else []
        tiles = [] if files else with_groups([tiles], config.data.group_by)
        _check_sources(tiles, known, annotations if not files else None)
        records = memory.get("slides", {})
        if has_rows(out / LABELS):  # whoever wrote them
            memory.keep(labelled=True)
        slides = {name: file.as_before(records.get(name, {})) for name, file in named(files, records).items()}
        tile_size, tile_mpp = _scale(memory, slides, known, tiles, size, target_mpp or config.data.mpp)
        if not memory.get("labelled"):  # so anything may still change, and the unlabelled tiles are cut afresh
            memory.keep(slides={})
            for path in (*out.glob("tiles/*.png"), *out.glob("outlined/*/*.png")):
                if (origin := origin_of(from_disk(path.name))) and to_disk(origin.group) in records:
                    path.unlink()
        memory.keep(tile_size=tile_size, mpp=tile_mpp)
        own = {"data.path": out / LABELS, "data.unlabelled": out / UNLABELLED, "data.mpp": tile_mpp}
        fresh = {f"data.{key}": "" for key in ("group_by", "path_column", "label_column")}
        # The map that the user has judged is the one to save, so the precision cannot change afterwards.
        config = load_config(config, own | fresh | {"data.test_share": 0, "texture.checks_int8": False})
        outlines = Path(annotations).expanduser() if annotations else None
        return cls(out, memory, config, tile_size, slides, tiles, known, outlines, notices)

    @property
    def mpp(self) -> float | None:
        return self.config.data.mpp


def has_rows(table: Path) -> bool:
    return table.exists() and bool(read_table(table, lambda cell: cell.lower() == "path"))


def _check_sources(tiles: Sequence[Tile], known: Sequence[Tile], annotations: object) -> None:
    if annotations:
        raise Refusal("--annotations is for slides, and these inputs are tiles. Add --as=slide.")
    if len(tiles) > MOST_TILES:
        raise Refusal(f"There are {len(tiles):,} tiles, past the page's limit of {MOST_TILES:,}. Give a part of them.")
    if any(not Path(tile.path).is_absolute() for tile in (*tiles, *known)):
        raise Refusal("The table of labels names files, and a public set's tiles are not that. Give a folder.")


def _scale(
    memory: Memory,
    slides: dict[str, SlideFile],
    known: list[Tile],
    tiles: list[Tile],
    size: int | None,
    mpp: float | None,
) -> tuple[Size, float | None]:
    """Once there are labels, it is the one that they were made at."""
    if memory.get("labelled"):
        (height, width), own = memory.get("tile_size"), memory.get("mpp")
        if size not in (None, max(height, width)) or (own and mpp not in (None, own)):
            raise Refusal(
                f"{memory.path.parent} has labels for tiles of {width} px at {own} µm/px. Leave out --size and "
                "--target-mpp, or choose another --out."
            )
        size, mpp = max(height, width), own or mpp
        if not slides:
            return (height, width), mpp
    if not slides:
        scale = usual_scale(known or tiles, 1, mpp)
        return scale.tile_size, scale.mpp
    size, mpp = scale_beside(known, size, mpp)
    return (size or USUAL_SIZE,) * 2, mpp or _first_mpp(slides)  # type: ignore[return-value]


def _first_mpp(slides: dict[str, SlideFile]) -> float:
    refusals = []
    for file in slides.values():
        try:
            return file.open().mpp
        except Refusal as refusal:
            refusals.append(refusal)
    raise refusals[0]
