"""`jaxkd tile`."""

import argparse

from jaxkd.cli.options import add_cutting

SUMMARY = "cut slides into tiles"
HELP = """\
Cuts the tissue of slides into tiles or, with annotations from QuPath, into a folder for each class.
Cells of a map whose class you changed in QuPath count as annotations. Cutting again adds to the folder.
A tile's name holds its slide, place and µm/px, and training reads them from there.

examples:
  jaxkd tile slides --out=pool --most=500
  jaxkd tile slides --annotations=annotations --out=tiles
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slides", nargs="+", help="slides, folders of them, or a table with path and mpp columns")
    parser.add_argument("--out", required=True, help="a folder for the tiles")
    parser.add_argument("--annotations", help="a GeoJSON file, or a folder of files named after the slides")
    add_cutting(parser, "that of the tiles in --out")
    parser.add_argument("--stride", type=int, help="between tiles, in their own pixels (default: their size)")
    parser.add_argument("--most", type=int, help="keep a random sample of this many, for each slide and class")


def run(options: argparse.Namespace) -> None:
    from jaxkd.slides.cutting import tile

    given = {name: getattr(options, name) for name in ("size", "target_mpp", "annotations", "mpp", "stride", "most")}
    print(f"Cut or kept {len(tile(options.slides, options.out, **given))} tiles in {options.out}")
