"""Options that several commands have."""

import argparse
from typing import TYPE_CHECKING, Any

from jaxkd.support.errors import Refusal

if TYPE_CHECKING:
    from jaxkd.classifier.model import Classifier


def add_float32(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--float32", action="store_true", help="use neither int8 nor bfloat16, which is slower")


def add_shared(parser: argparse.ArgumentParser) -> None:
    add_float32(parser)
    parser.add_argument("--path-column", default="", help="of a table, where several could hold the files' names")
    parser.add_argument("--label-column", default="", help="of a table, where several could hold the labels")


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
