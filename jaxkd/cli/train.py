"""`jaxkd train`."""

import argparse
import logging
from pathlib import Path

from jaxkd.cli.options import overrides

HELP = """\
Trains a model, scores it, and leaves model/, results.json and report.html in the workdir.
Any config key can be set as --config.KEY=VALUE. Run the same command again to resume.

examples:
  jaxkd train --config=demo
  jaxkd train --config=kather16 --config.data.fraction=0.1 --config.train.steps=300
  jaxkd train --config=fewshot --config.data.path=my_tiles --workdir=runs/mine
"""
SUMMARY = "train a model, score it and write a report"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, help="a shipped one, such as demo, fewshot, kather16 or bach, or a file"
    )
    parser.add_argument("--workdir", help="the folder for this run (default: runs/ and the config's name)")
    many = parser.add_argument_group("many hosts", "Run the same command on each, with a workdir that they share.")
    many.add_argument("--distributed", action="store_true", help="find the others on a TPU pod, Slurm or MPI")
    many.add_argument("--coordinator", help="or give the first host's HOST:PORT, and these two:")
    many.add_argument("--processes", type=int, help="how many there are")
    many.add_argument("--process-id", type=int, help="which this is, from 0")


def run(options: argparse.Namespace) -> None:
    from jaxkd.config.loading import load_config

    config = load_config(options.config, overrides(options.rest))
    workdir = Path(options.workdir or Path("runs", Path(options.config).stem))

    from jaxkd.evaluation.metrics import headline
    from jaxkd.experiment.run import train
    from jaxkd.hardware import hosts, tuning

    if options.distributed or (options.coordinator, options.processes, options.process_id) != (None, None, None):
        hosts.join(options.coordinator, options.processes, options.process_id)
    tuning.tune_process()
    if not hosts.is_first():
        logging.getLogger("jaxkd").setLevel(logging.ERROR)
    results = train(config, workdir)
    if not hosts.is_first():
        return
    if results["accuracy"] is None:
        print(f"There are no test tiles, so the {results['architecture']} model has no score.")
    else:
        how = f"cross-validated {results['folds']}" if results["folds"] else f"on {results['tiles']['test']} test tiles"
        print(f"Accuracy {how}: {headline(results)}")
    print(f"Report: {workdir / 'report.html'}\nModel: {workdir / 'model'}")
