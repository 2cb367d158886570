"""QuPath's GeoJSON, in and out. Its (0, 0) is the corner of the slide's bounds."""

import gzip
import json
import logging
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from jaxkd.data.colours import Colour
from jaxkd.slides.formats import Box
from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical

log = logging.getLogger(__name__)
_SUFFIX = re.compile(r"(\.(geo)?json(\.gz|\.zip)?|\.zip)$")
_DAMAGED = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError, *_DAMAGED)
MOST_BYTES = 1 << 30


class Outline(NamedTuple):
    label: str
    area: shapely.Geometry  # in level-0 pixels
    colour: Colour | None
    title: str  # by which its user can find it


def read_outlines(path: Path, bounds: Box) -> list[Outline]:
    """The annotations that have a class and an area."""
    outlines, passed_over = [], 0
    try:
        content = json.loads(_content(path))
        features = content if isinstance(content, list) else content.get("features", [content])
        for number, feature in enumerate(features, 1):
            told = feature.get("properties") or {}
            label = _class_name(told.get("classification"))
            wanted = label and feature["geometry"] and told.get("objectType", "annotation") == "annotation"
            if not wanted or not (area := translate(_enclosed(shape(feature["geometry"])), bounds.x, bounds.y)).area:
                passed_over += 1
                continue
            x, y = np.subtract(area.representative_point().coords[0][:2], bounds[:2])
            name = f" {told['name']!r}" if told.get("name") else ""
            title = f"Outline {number}{name} ({label}, at x={x:.0f}, y={y:.0f})"
            outlines.append(Outline(label, area, _colour(told["classification"]), title))
    except _MALFORMED as error:
        raise Refusal(
            f"{path} is not GeoJSON as QuPath exports it ({error!r:.200}). Export the objects again."
        ) from None
    if passed_over:
        log.warning("%s: %d object(s) are not classified areas, and are left out.", path, passed_over)
    return outlines


def files_for(source: Path, slides: Mapping[str, Path]) -> dict[str, Path]:
    """Each slide's annotations. QuPath names a file after the slide, with its suffix or without, and its series."""
    if source.is_file() and len(slides) == 1:
        return dict.fromkeys(slides, source)
    if not source.exists():
        raise Refusal(f"There is no file or folder {source}. Check --annotations.")
    files = [source] if source.is_file() else sorted(source.rglob("[!.]*"))
    stems = {file: _SUFFIX.sub("", _folded(file.name)) for file in files if _SUFFIX.search(file.name.lower())}
    spellings = {
        name: {_folded(each) for each in (name, f"{name}{path.suffix}", name.removesuffix(".ome"))}
        for name, path in slides.items()
    }
    whole, matched = set[str]().union(*spellings.values()), {}
    for name, own in spellings.items():
        found = [file for file, stem in stems.items() if (stem if stem in whole else stem.rpartition(" - ")[0]) in own]
        if len(found) > 1:
            raise Refusal(f"{some(found)} could each be the annotations of {name}. Keep one.")
        if found:
            matched[name] = found[0]
    if not matched:
        raise Refusal(f"{source} has no annotations for {some(slides)}. Name each file SLIDE.geojson.")
    return matched


def _folded(name: str) -> str:
    return canonical(name).casefold()


def _content(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if name.lower().endswith("json") and "__MACOSX" not in name]
        if len(names) != 1:
            raise Refusal(f"{path} holds {len(names)} GeoJSON files, and not one. Unpack it, and give the folder.")
        file: Any = archive.open(names[0])
    else:
        file = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
    with file:
        if path.stat().st_size > MOST_BYTES or len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise Refusal(f"{path} is past the limit of 1 GB for annotations. Export them without detections.")
    return content


def _enclosed(outline: shapely.Geometry) -> shapely.Geometry:
    """All that a lasso runs round, however often it crosses itself, and the union of parts that overlap."""
    return shapely.make_valid(outline, method="structure", keep_collapsed=False).buffer(0)


def _colour(classification: Any) -> Colour | None:
    """Before version 0.4, QuPath packed it into one number."""
    told = classification if isinstance(classification, dict) else {}
    if isinstance(colour := told.get("color", told.get("colorRGB")), int):
        return tuple((colour & 0xFFFFFF).to_bytes(3))
    return tuple(int(each) % 256 for each in colour[:3]) if isinstance(colour, list) and len(colour) > 2 else None


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    name = canonical(" ".join((classification or "").split()))
    return "" if name == "Region*" else name  # QuPath's frame around an area of interest, which is no kind of tissue


def write_tiles(target: Path, bounds: Box, tiles: Iterable[tuple[Box, str, Colour, Mapping[str, float]]]) -> None:
    """Each tile has a place, a class, that class's colour, and measurements. They are written one by one."""
    with target.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for number, (box, name, colour, measurements) in enumerate(tiles):
            left, top = box.x - bounds.x, box.y - bounds.y
            right, bottom = left + box.width, top + box.height
            ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
            feature = {
                "type": "Feature",
                "id": str(uuid.uuid4()),
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {
                    "objectType": "tile",
                    "classification": {"name": name, "color": colour},
                    "measurements": measurements,
                },
            }
            file.write((",\n" if number else "\n") + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")
