"""Slides for tests, in the formats that scanners write."""

import json

import numpy as np
import tifffile
from PIL import Image
from scipy import spatial

from jaxkd.data import synthetic
from tests import support

SIDE, MPP = 24, 0.5  # of the `finished` model's tiles
NAMES = list(support.COLOURS)


def mosaic(layout):
    """A tile of each class in `layout`, and glass where it has -1."""
    layout = np.array(layout)
    pixels = np.full((*np.multiply(layout.shape, SIDE), 3), 243, np.uint8)
    for row, column in np.argwhere(layout >= 0):
        tile = support.image([row, column, 7], support.COLOURS[NAMES[layout[row, column]]])
        pixels[row * SIDE : (row + 1) * SIDE, column * SIDE : (column + 1) * SIDE] = tile
    return pixels


def write_slide(path, pixels, mpp=MPP, levels=(1, 4), description=None, tile=32):
    """A pyramidal TIFF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for factor in levels:
            scale = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
            file.write(
                np.asarray(Image.fromarray(pixels).reduce(factor)),
                tile=(tile, tile),
                compression="zlib",
                subfiletype=int(factor > 1),
                description=description,
                metadata=None,
                **scale,
            )
    return path


def write_leica(path, pixels, x, y):
    """A scanned region that lies at (x, y) on its slide."""
    (height, width, _), nm = pixels.shape, round(1000 * MPP)
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
        <collection sizeX="{1000 * nm}" sizeY="{1000 * nm}"><image>
        <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
        <view sizeX="{width * nm}" sizeY="{height * nm}" offsetX="{x * nm}" offsetY="{y * nm}"/>
        <creationDate>2020</creationDate><device model="SCN400" version="1"/>
        <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
        <numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>
        </illuminationSettings></scanSettings></image></collection></scn>"""
    return write_slide(path, pixels, levels=(1,), description=description)


def damage(path, tile):
    with tifffile.TiffFile(path) as file:
        start = file.pages[0].dataoffsets[tile]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 64)


def ring(left, top, right, bottom):
    """In tiles."""
    return [[SIDE * x, SIDE * y] for x, y in ((left, top), (right, top), (right, bottom), (left, bottom), (left, top))]


def write_annotations(path, *named_polygons):
    """Each is a class, then polygons, each of which is an outline and its holes."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "MultiPolygon", "coordinates": polygons}
            if len(polygons) > 1
            else {"type": "Polygon", "coordinates": polygons[0]},
            "properties": {"objectType": "annotation"} | ({"classification": {"name": name}} if name else {}),
        }
        for name, *polygons in named_polygons
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def tissue(kind, rows, columns, first=0):
    """A mosaic of the demo's textures, which have nuclei, fibres and fat cells."""
    tiles = [synthetic.texture(f"synthetic_{kind}", first + number) for number in range(rows * columns)]
    return np.vstack([np.hstack(tiles[row * columns : (row + 1) * columns]) for row in range(rows)])


def on_glass(pixels, side, at, level=243):
    slide = np.random.default_rng(1).normal(level, 1, (side, side, 3)).clip(0, 255).astype(np.uint8)
    slide[at : at + pixels.shape[0], at : at + pixels.shape[1]] = pixels
    return slide


def fat(side, cell=130):
    """Clear cells of about `cell` px, between walls 2 µm thick."""
    random, places = np.random.default_rng(0), np.indices((side, side)).reshape(2, -1).T
    centres = (
        np.indices((side // cell + 2,) * 2).reshape(2, -1).T + random.uniform(-0.3, 0.3, ((side // cell + 2) ** 2, 2))
    ) * cell
    nearest, second = spatial.KDTree(centres).query(places, 2)[0].T
    wall = np.exp(-(((second - nearest) / 5) ** 2)).reshape(side, side, 1)
    return (random.normal(242, 1, (side, side, 3)) - wall * (30, 75, 40)).astype(np.uint8)


def feature(geometry, name, **classification):
    told = {"objectType": "annotation", "classification": {"name": name, **classification}}
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": told}
