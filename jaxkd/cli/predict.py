"""`jaxkd predict`."""

import argparse

from jaxkd.cli.options import add_shared, add_slide_options, model_of, shared
from jaxkd.support.errors import Unfinished
from jaxkd.support.parts import parse_part

SUMMARY = "predict tiles, and map slides"
HELP = """\
Predicts tiles into predictions.csv. Maps each slide into a table, a GeoJSON file for QuPath and a picture, and
gathers the classes' areas in areas.csv and cohort.html. A table of slides brings its other columns along, and
with a patient column gives patients.csv. Slides that this model has already mapped there are skipped.

examples:
  jaxkd predict runs/mine/model new_tiles --out=predicted
  jaxkd predict runs/mine/model slides --out=maps
  jaxkd predict runs/mine/model study.csv --out=maps --annotations=beds --ratio='tsr=stroma/(tumour+stroma)'
  jaxkd predict runs/mine/model photo.jpg --out=maps --as=slide --mpp=0.5
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_slide_options(parser)
    parser.add_argument("--turns", action="store_true", help="average over flips and quarter turns: 8 times the work")
    parser.add_argument("--adapt", action="store_true", help="let each tile hear from similar ones on its slide")
    parser.add_argument("--annotations", help="measure only inside these: a GeoJSON file, or a folder of them")
    parser.add_argument("--ratio", action="append", default=[], help="a column such as 'tsr=stroma/(tumour+stroma)'")
    parser.add_argument("--part", default="1/1", help="this machine's share, such as 2/3. 0/1 only writes the tables")
    add_shared(parser)


def run(options: argparse.Namespace) -> None:
    from jaxkd.prediction.predict import predict

    given = {name: getattr(options, name) for name in ("mpp", "kind", "stride", "turns", "model_mpp", "adapt")}
    given |= {"annotations": options.annotations, "ratios": options.ratio, "part": parse_part(options.part)}
    try:
        tables = predict(model_of(options), options.inputs, options.out, **given, **shared(options))
    except Unfinished:
        print(f"The rest are in {options.out}")
        raise
    for table in tables:
        print(f"Wrote {table}")
        if table.name == "areas.csv":
            print(f"Wrote {table.with_name('cohort.html')}")
