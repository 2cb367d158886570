"""QuPath's GeoJSON, in and out. Its (0, 0) is the corner of the slide's bounds."""

import json
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from jaxkd.data.tiles import canonical
from jaxkd.errors import Refusal
from jaxkd.files import atomically, read_json
from jaxkd.slides.reading import Box

MOST_BYTES = 1 << 30


def read_annotations(path: Path, bounds: Box) -> tuple[dict[str, shapely.Geometry], int]:
    """Each class's whole area in level-0 pixels, and the number of objects that have no class or no area."""
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is past the limit of 1 GB for annotations. Export them without detections.")
    content, areas, passed_over = read_json(path), dict[str, list[shapely.Geometry]](), 0
    try:
        for feature in content if isinstance(content, list) else content.get("features", [content]):
            told = feature.get("properties") or {}
            name = _class_name(told.get("classification"))
            outline = shape(feature["geometry"]) if name and feature["geometry"] else shapely.Point()
            area = shapely.make_valid(outline).buffer(0)  # brushed outlines can cross themselves
            if area.area and told.get("objectType", "annotation") == "annotation":
                areas.setdefault(name, []).append(translate(area, bounds.x, bounds.y))
            else:
                passed_over += 1
    except (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise Refusal(f"{path} is not GeoJSON as QuPath exports it ({error!r}). Export the objects again.") from None
    return {name: shapely.union_all(parts) for name, parts in sorted(areas.items())}, passed_over


def _class_name(classification: Any) -> str:
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", ()))
    name = canonical(" ".join((classification or "").split()))
    return "" if name == "Region*" else name  # QuPath's frame around an area of interest, which is no kind of tissue


def write_tiles(
    target: Path, bounds: Box, tiles: Iterable[tuple[Box, str, tuple[int, ...], Mapping[str, float]]]
) -> None:
    """Each tile has a place, a class, that class's colour, and measurements. They are written one by one."""
    with atomically(target) as draft, draft.open("w", encoding="utf-8") as file:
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
