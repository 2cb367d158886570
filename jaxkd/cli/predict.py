"""`jaxkd predict`."""

import argparse

from jaxkd.cli.options import add_shared, model_of, shared

SUMMARY = "predict tiles, and map slides"
HELP = """\
Predicts tiles into predictions.csv. Maps each slide into a table, a GeoJSON file for QuPath and a picture, and
gathers the classes' areas in areas.csv. Slides that this model has already mapped there are skipped.

examples:
  jaxkd predict runs/mine/model new_tiles --out=predicted
  jaxkd predict runs/mine/model slides --out=maps
  jaxkd predict runs/mine/model photo.jpg --out=maps --as=slide --mpp=0.5
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model/ folder, or the workdir that holds one")
    parser.add_argument("inputs", nargs="+", help="tiles, slides, folders of either, zips, tables or lists")
    parser.add_argument("--out", required=True, help="a folder for the results")
    parser.add_argument(
        "--mpp", type=float, help="for inputs that state no µm/px; it overrides that of one named alone"
    )
    parser.add_argument("--as", dest="kind", choices=("tile", "slide"), help="by default, tiled or large means slide")
    parser.add_argument("--stride", type=int, help="between a map's tiles, in the model's pixels (default: one tile)")
    parser.add_argument("--turns", action="store_true", help="average over flips and quarter turns: 8 times the work")
    parser.add_argument("--adapt", action="store_true", help="let each tile hear from similar ones on its slide")
    parser.add_argument("--model-mpp", type=float, help="the training tiles' µm/px, if the model lacks it")
    add_shared(parser)


def run(options: argparse.Namespace) -> None:
    from jaxkd.prediction.predict import predict

    given = {name: getattr(options, name) for name in ("mpp", "kind", "stride", "turns", "model_mpp", "adapt")}
    for table in predict(model_of(options), options.inputs, options.out, **given, **shared(options)):
        print(f"Wrote {table}")
