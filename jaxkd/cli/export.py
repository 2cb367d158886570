"""`jaxkd export`."""

import argparse

from jaxkd.cli.options import add_float32, model_of

SUMMARY = "write a model as one ONNX file"
HELP = """\
Writes a model as ONNX, with its preprocessing inside: uint8 tiles of shape (batch, height, width, 3) in, at the
training tiles' size, and probabilities out. The file is kept only if onnxruntime agrees with JAX.

example:
  jaxkd export runs/mine/model --out=mine.onnx --check=my_tiles
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model/ folder, or the workdir that holds one")
    parser.add_argument("--out", required=True, help="the .onnx file")
    parser.add_argument("--check", help="tiles of yours to compare on, besides the synthetic ones")
    add_float32(parser)


def run(options: argparse.Namespace) -> None:
    from jaxkd.prediction.export import export

    difference = export(model_of(options), options.out, options.check)
    print(f"Wrote {options.out}. In float32, its probabilities are within {difference:.1e} of JAX's.")
