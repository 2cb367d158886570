"""`jaxkd label`."""

import argparse

from jaxkd.cli.options import add_cutting, add_kind, overrides

SUMMARY = "label slides or tiles in the browser, and see the map change"
HELP = """\
Opens a page in which you label a few cells, and the map follows. Each label goes at once into labels.csv in --out,
and one button writes the model, its report, the maps and the study table there. Run it again and it goes on.

examples:
  jaxkd label slides --out=mine
  jaxkd label slides --out=mine --annotations=annotations
  jaxkd label my_pool --out=mine --no-browser --port=8765   # then: ssh -L 8765:127.0.0.1:8765 HOST
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", help="slides, folders or a table of them, or a folder of tiles")
    parser.add_argument("--out", required=True, help="a folder for the labels and the results")
    parser.add_argument("--annotations", help="start from QuPath's outlines: a GeoJSON file, or a folder of them")
    parser.add_argument("--labelled", action="extend", nargs="+", default=[], help="start from these labelled tiles")
    add_cutting(parser, "the labelled tiles'")
    add_kind(parser, "by default, a tiled file is a slide")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the page's address")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")
    parser.add_argument("--config", default="fewshot", help="gives the backbones and input size")


def run(options: argparse.Namespace) -> None:
    from jaxkd.config.loading import load_config
    from jaxkd.labelling.serving import label

    names = ("annotations", "labelled", "size", "target_mpp", "mpp", "kind", "browser", "port")
    config = load_config(options.config, overrides(options.rest))
    label(options.inputs, options.out, config=config, **{name: getattr(options, name) for name in names})
