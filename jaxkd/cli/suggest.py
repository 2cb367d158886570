"""`jaxkd suggest`."""

import argparse
from pathlib import Path

from jaxkd.cli.options import add_cutting, add_kind, overrides

HELP = """\
Picks the tiles most worth labelling, and writes suggestions.csv and a sheet of pictures.
Fill in the label column of suggestions.csv, and pass it back for the next round or to train.

examples:
  jaxkd suggest slides --count=24 --out=picks
  jaxkd suggest my_pool --count=24 --out=round1
  jaxkd suggest my_pool --count=16 --out=round2 --labelled=round1/suggestions.csv
  jaxkd train --config=fewshot --config.data.path='round*/suggestions.csv' --config.data.unlabelled=my_pool
"""
SUMMARY = "pick the tiles most worth labelling"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pool", nargs="+", help="slides, or a folder, zip, table or list of tiles")
    parser.add_argument("--count", type=int, required=True, help="how many to pick")
    parser.add_argument("--out", required=True, help="a folder for this round")
    parser.add_argument("--labelled", action="extend", nargs="+", default=[], help="the tiles labelled so far")
    parser.add_argument("--random", action="store_true", help="draw at random, for a set to measure accuracy on")
    parser.add_argument("--config", default="fewshot", help="gives the backbones, input size and seed")
    add_cutting(parser, "the labelled tiles'")
    add_kind(parser, "by default, a tiled file is a slide")


def run(options: argparse.Namespace) -> None:
    from jaxkd.config.loading import load_config
    from jaxkd.experiment.suggest import suggest

    config = load_config(options.config, overrides(options.rest))
    given = {name: getattr(options, name) for name in ("size", "target_mpp", "mpp", "kind")}
    suggest(options.pool, options.count, options.out, options.labelled, options.random, config, **given)
    print(f"Look at {Path(options.out, 'suggestions.png')}, and fill in {Path(options.out, 'suggestions.csv')}.")
