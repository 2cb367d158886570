"""`jaxkd sweep`."""

import argparse
from pathlib import Path

from jaxkd.cli.options import overrides
from jaxkd.support.parts import parse_part

SUMMARY = "compare methods over fractions of the labels and seeds"
HELP = """\
Trains every method at every fraction and seed, on the same splits, and writes tables, plots and sweep.html.
Run it again and it goes on. In data.train_list and data.test_list, {percent} and {seed} are filled in.

examples:
  jaxkd sweep --config=kather16 --workdir=runs/table2 --part=1/4
  jaxkd sweep --config=demo --workdir=runs/small --config.sweep.methods=finetune,kdctcnet --config.sweep.seeds=1,2
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a shipped config's name, or a file")
    parser.add_argument("--workdir", required=True, help="the folder for the whole sweep")
    parser.add_argument("--part", default="1/1", help="this machine's share, such as 2/3. 0/1 only writes the tables")


def run(options: argparse.Namespace) -> None:
    from jaxkd.config.loading import load_config

    config = load_config(options.config, overrides(options.rest))
    part = parse_part(options.part)

    from jaxkd.experiment.sweeps.run import sweep

    sweep(config, options.workdir, part)
    workdir = Path(options.workdir).expanduser()
    print(f"{(workdir / 'table.md').read_text('utf-8')}\nReport: {workdir / 'sweep.html'}")
