"""`jaxkd embed`."""

import argparse

from jaxkd.cli.options import add_float32, add_path_column, add_slide_options, model_of
from jaxkd.support.errors import some

SUMMARY = "write the features of tiles and slides as HDF5"
HELP = """\
Writes a model's features: for each slide NAME.h5, with the `features` and `coords` that CLAM and TRIDENT read,
and for tiles tiles.h5, with `features` and `paths`.

example:
  jaxkd embed runs/mine/model slides --out=features
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_slide_options(parser)
    add_float32(parser)
    add_path_column(parser)


def run(options: argparse.Namespace) -> None:
    from jaxkd.prediction.embed import embed

    given = {name: getattr(options, name) for name in ("mpp", "kind", "stride", "model_mpp", "path_column")}
    print(f"Features: {some(embed(model_of(options), options.inputs, options.out, **given))}")
