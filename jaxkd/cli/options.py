"""Options that several commands have."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxkd.support.errors import Refusal

if TYPE_CHECKING:
    from jaxkd.classifier.model import Classifier


def add_float32(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--float32", action="store_true", help="use neither int8 nor bfloat16, which is slower")


def add_path_column(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--path-column", default="", help="of a table, where several could hold the files' names")


def add_kind(parser: argparse.ArgumentParser, rule: str) -> None:
    parser.add_argument("--as", dest="kind", choices=("tile", "slide"), help=rule)


def add_cutting(parser: argparse.ArgumentParser, usual: str) -> None:
    parser.add_argument("--size", type=int, help=f"of a slide's tiles, in pixels (default: {usual}, or 150)")
    parser.add_argument("--target-mpp", type=float, help=f"their µm/px (default: {usual}, or the first slide's)")
    _add_mpp(parser)


def _add_mpp(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mpp", type=float, help="for inputs that state no µm/px; it overrides that of one named alone"
    )


def add_shared(parser: argparse.ArgumentParser) -> None:
    add_float32(parser)
    add_path_column(parser)
    parser.add_argument("--label-column", default="", help="of a table, where several could hold the labels")


def add_slide_options(parser: argparse.ArgumentParser) -> None:
    """Of a command that runs a model over tiles and slides."""
    parser.add_argument("model", help="a model/ folder, or the workdir that holds one")
    parser.add_argument("inputs", nargs="+", help="tiles, slides, folders of either, zips, tables or lists")
    parser.add_argument("--out", required=True, help="a folder for the results")
    _add_mpp(parser)
    add_kind(parser, "by default, tiled or large means slide")
    parser.add_argument("--stride", type=int, help="between a map's tiles, in the model's pixels (default: one tile)")
    parser.add_argument("--model-mpp", type=float, help="the training tiles' µm/px, if the model lacks it")


def shared(options: argparse.Namespace) -> dict[str, Any]:
    return {"path_column": options.path_column, "label_column": options.label_column}


def model_of(options: argparse.Namespace) -> "Classifier":
    from jaxkd.classifier.storage import load

    return load(options.model, options.float32)


def overrides(words: list[str]) -> dict[str, str]:
    """ml-collections' flags: `--config.KEY=VALUE`, `--config.KEY VALUE`, and `--config.KEY` or `--noconfig.KEY`."""
    from jaxkd.config.defaults import SOURCES

    found, waiting = dict[str, str](), list(words)
    while waiting:
        flag, equals, value = waiting.pop(0).partition("=")
        prefix, _, key = flag.partition(".")
        if prefix == "--noconfig" and not equals:
            value = "false"
        elif prefix != "--config":
            raise Refusal(f"{flag} is not an option. Set a config key as --config.KEY=VALUE.")
        elif not equals:
            value = waiting.pop(0) if waiting and not waiting[0].startswith("--") else "true"
        found[key] = f"{found[key]}\n{value}" if key in found and key in SOURCES else value
    return found
