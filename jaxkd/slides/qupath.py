"""QuPath's GeoJSON, in and out. Its (0, 0) is the corner of the slide's bounds."""

import gzip
import json
import logging
import os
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
_CELL = bytes.fromhex("7a8bd0ce")  # begins the id of a map's cell, which ends in its class's mark


class Outline(NamedTuple):
    label: str
    area: shapely.Geometry  # in level-0 pixels
    colour: Colour | None
    title: str  # by which its user can find it
    name: str = ""


class Objects(NamedTuple):
    outlines: list[Outline]  # annotations with an area
    corrected: list[Outline]  # cells of a map that now have another class than the model gave them
    untouched: int  # its other cells
    others: int


def read_objects(path: Path, bounds: Box) -> Objects:
    outlines, corrected, untouched, others = list[Outline](), list[Outline](), 0, 0
    try:
        content = json.loads(_content(path))
        features = content if isinstance(content, list) else content.get("features", [content])
        for number, feature in enumerate(features, 1):
            told = feature.get("properties") or {}
            label, predicted = _class_name(told.get("classification")), _predicted(feature.get("id"), told)
            if predicted and (not label or _mark(label) in predicted):
                untouched += 1
                continue
            wanted = feature["geometry"] and (predicted or told.get("objectType", "annotation") == "annotation")
            if not wanted or not (area := translate(_enclosed(shape(feature["geometry"])), bounds.x, bounds.y)).area:
                others += 1
                continue
            x, y = np.subtract(area.representative_point().coords[0][:2], bounds[:2])
            name = canonical(" ".join(str(told.get("name") or "").split()))
            title = f"Outline {number}{f' {name!r}' * bool(name)} ({label or 'no class'}, at x={x:.0f}, y={y:.0f})"
            outline = Outline(label, area, _colour(told.get("classification")), title, name)
            (corrected if predicted else outlines).append(outline)
    except _MALFORMED as error:
        raise Refusal(
            f"{path} is not GeoJSON as QuPath exports it ({error!r:.200}). Export the objects again."
        ) from None
    return Objects(outlines, corrected, untouched, others)


def read_labels(path: Path, bounds: Box) -> Objects:
    """With only the outlines that have a class."""
    found = read_objects(path, bounds)
    outlines = [each for each in found.outlines if each.label]
    if passed_over := found.others + len(found.outlines) - len(outlines):
        log.warning("%s: %d object(s) are not classified areas, and are left out.", path, passed_over)
    if found.corrected or found.untouched:
        log.info(
            "%s: %d cell(s) of a map are corrected, and %d untouched.", path, len(found.corrected), found.untouched
        )
    return found._replace(outlines=outlines)


def _predicted(identity: Any, told: Mapping[str, Any]) -> set[bytes]:
    """The marks of the classes that a model may have given this object, if it is a cell of a map.

    QuPath can be told to leave out measurements or to renew ids, so a cell says it in both.
    """
    if str(identity).startswith(_CELL.hex()):
        return {uuid.UUID(identity).bytes[-4:]}
    measured = told.get("measurements") or {}
    pairs = measured.items() if isinstance(measured, dict) else ((each["name"], each["value"]) for each in measured)
    chances = {name.removeprefix("prob_"): float(value) for name, value in pairs if name.startswith("prob_")}
    return {_mark(name) for name, value in chances.items() if value == max(chances.values())}


def _mark(label: str) -> bytes:
    """The same however QuPath spaces a name."""
    return zlib.crc32("".join(canonical(label).casefold().split()).encode(errors="replace")).to_bytes(4)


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
    """Each tile has a place, a class, that class's colour, and measurements."""
    cells = (
        (
            uuid.UUID(bytes=_CELL + os.urandom(8) + _mark(name), version=4),
            box,
            {"objectType": "tile", "classification": {"name": name, "color": colour}, "measurements": measurements},
        )
        for box, name, colour, measurements in tiles
    )
    _write(target, bounds, cells)


def write_squares(target: Path, bounds: Box, squares: Mapping[str, Box]) -> None:
    """Annotations with names and no class."""
    told = ((uuid.uuid4(), box, {"objectType": "annotation", "name": name}) for name, box in squares.items())
    _write(target, bounds, told)


def _write(target: Path, bounds: Box, objects: Iterable[tuple[uuid.UUID, Box, Mapping[str, Any]]]) -> None:
    """One by one, since a map has too many to hold."""
    with target.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for number, (identity, box, properties) in enumerate(objects):
            left, top = box.x - bounds.x, box.y - bounds.y
            right, bottom = left + box.width, top + box.height
            ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
            geometry = {"type": "Polygon", "coordinates": [ring]}
            feature = {"type": "Feature", "id": str(identity), "geometry": geometry, "properties": properties}
            file.write((",\n" if number else "\n") + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")
