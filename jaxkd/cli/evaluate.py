"""`jaxkd evaluate`."""

import argparse
from pathlib import Path

from jaxkd.cli.options import add_shared, model_of, shared

SUMMARY = "score a model on other labelled tiles"
HELP = """\
Scores a model on labelled tiles, and writes results.json, predictions.csv and report.html.
Tiles that the model learnt from are left out, and so are the others of their slides.

examples:
  jaxkd evaluate runs/mine/model other_tiles --out=scored
  jaxkd evaluate runs/mine/model crc --out=scored --class=TUM=tumour --class=STR=stroma --class=MUS=
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model/ folder, or the workdir that holds one")
    parser.add_argument("data", help="class folders, a zip of them, a table or a public set's name")
    parser.add_argument("--out", required=True, help="a folder for the results")
    parser.add_argument("--group-by", default="", help="a regular expression that finds the slide in a path")
    parser.add_argument("--mpp", type=float, help="the µm/px of tiles that do not state it, if not the model's")
    parser.add_argument("--turns", action="store_true", help="average over flips and quarter turns")
    parser.add_argument("--adapt", action="store_true", help="also score what predict --adapt would give")
    parser.add_argument("--include-seen", action="store_true", help="score the tiles that it learnt from, too")
    parser.add_argument(
        "--class",
        dest="pairs",
        action="append",
        default=[],
        metavar="THEIRS=OURS",
        help="what a class of the tiles is to the model. Twice joins two of ours; THEIRS= leaves it out",
    )
    add_shared(parser)


def run(options: argparse.Namespace) -> None:
    from jaxkd.config.limits import check
    from jaxkd.evaluation.metrics import headline
    from jaxkd.prediction.class_maps import parse_pairs
    from jaxkd.prediction.evaluate import evaluate

    check("--group-by", options.group_by, "data.group_by")
    given = {name: getattr(options, name) for name in ("group_by", "mpp", "turns", "include_seen", "adapt")}
    given["classes"] = parse_pairs(options.pairs)
    results = evaluate(model_of(options), options.data, options.out, **given, **shared(options))
    print(f"Accuracy on {results['tiles']['test']} tiles: {headline(results)}")
    if options.adapt:
        print(f"Adapted to each slide: {headline(results['adapted'])}")
    print(f"Report: {Path(options.out, 'report.html')}")
