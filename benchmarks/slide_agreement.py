"""The slide figures of docs/results.md: Kather-2016 test tiles, laid out as a slide and mapped.

python -m benchmarks.slide_agreement MODEL TILES TEST_LIST
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import jaxkd
from jaxkd.data.lists import listed
from jaxkd.data.sources import find_tiles
from jaxkd.support.tables import read_table

SIDE, ACROSS, MPP = 150, 32, 0.495


def main(folder: str, source: str, test_list: str) -> None:
    model, found = dataclasses.replace(jaxkd.load(folder), mpp=MPP), find_tiles(source)
    tiles = [found[row] for row in np.random.default_rng(0).permutation(listed(found, test_list))[: ACROSS**2]]
    tiles.sort(key=lambda tile: tile.label)  # in bands, so that glass is not a hole in tissue
    pixels, labels = np.stack([tile.pixels() for tile in tiles]), np.array([tile.label for tile in tiles])
    alone = np.array(model.classes)[model.predict(pixels).argmax(1)]
    for zoom in (1, 2):
        enlarged = np.stack(
            [Image.fromarray(each).resize((zoom * SIDE,) * 2, Image.Resampling.BICUBIC) for each in pixels]
        )
        whole = np.vstack([np.hstack(row) for row in np.split(enlarged, ACROSS)])
        with tempfile.TemporaryDirectory() as out:
            tifffile.imwrite(Path(out, "a.tif"), whole, tile=(256, 256))
            jaxkd.predict(model, Path(out, "a.tif"), out, MPP / zoom)
            mapped = np.full(len(tiles), "", object)
            for _, row in read_table(Path(out, "a.csv"), "x".__eq__):
                mapped[(int(row["y"]) * ACROSS + int(row["x"])) // (zoom * SIDE)] = row["predicted"]
        tissue = labels != "08_EMPTY"
        print(f"{zoom}×: {np.mean((mapped == alone)[tissue]):.1%} of {tissue.sum()} tissue tiles agree. The mask keeps")
        print(*(f"{name} {np.mean(mapped[labels == name] != ''):.1%}" for name in np.unique(labels)), sep=", ")


if __name__ == "__main__":
    main(*sys.argv[1:])
