"""`jaxkd tile`."""

import argparse

SUMMARY = "cut slides into tiles"
HELP = """\
Cuts the tissue of slides into tiles or, with annotations from QuPath, into a folder for each class.
A tile's name holds its slide, place and µm/px, and training reads them from there.

examples:
  jaxkd tile slides --out=pool --most=500
  jaxkd tile slides --annotations=annotations --out=tiles
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slides", nargs="+", help="slides, folders of them, or a table with path and mpp columns")
    parser.add_argument("--out", required=True, help="a folder for the tiles")
    parser.add_argument("--size", type=int, default=150, help="of a tile, in pixels (default: 150)")
    parser.add_argument("--target-mpp", type=float, help="the tiles' µm/px (default: the first slide's)")
    parser.add_argument("--annotations", help="a GeoJSON file, or a folder of files named after the slides")
    parser.add_argument(
        "--mpp", type=float, help="for slides that state no µm/px; it overrides that of one named alone"
    )
    parser.add_argument("--stride", type=int, help="between tiles, in their own pixels (default: their size)")
    parser.add_argument("--most", type=int, help="keep a random sample of this many, for each slide and class")


def run(options: argparse.Namespace) -> None:
    from jaxkd.slides.cutting import tile

    given = {name: getattr(options, name) for name in ("size", "target_mpp", "annotations", "mpp", "stride", "most")}
    print(f"Wrote {len(tile(options.slides, options.out, **given))} tiles in {options.out}")
