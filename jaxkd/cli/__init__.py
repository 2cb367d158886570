"""The `jaxkd` command. Each subcommand parses, calls one library function and prints."""

import argparse
import errno
import gc
import importlib.metadata
import io
import logging
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from jaxkd.cli import embed, evaluate, export, label, predict, suggest, sweep, tile, train
from jaxkd.support.errors import Refusal


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}. See {self.prog} --help.")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="jaxkd", description="Train tissue classifiers from few labels.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (label, train, predict, evaluate, tile, suggest, embed, export, sweep):
        own = commands.add_parser(
            command.__name__.rpartition(".")[2],
            help=command.SUMMARY,
            description=command.HELP,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(own)
        own.set_defaults(run=command.run, parser=own)
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may have no way to spell a name
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # importing and tracing make many objects that last, and collecting slows them a tenth
    try:
        options, rest = parser.parse_known_args(arguments)
        if options.version:
            print("jaxkd", importlib.metadata.version("jaxkd"))
        elif "run" not in options:
            parser.print_help()
        elif rest and "config" not in options:
            options.parser.error(f"{rest[0]} is not an option, or is out of place")
        else:
            options.rest = rest
            options.run(options)
    except Refusal as refusal:
        return _fail(f"error: {refusal}", 1)
    except OSError as error:
        mend = "Make room and run again" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the path"
        return _fail(f"error: {error.filename or 'A file'}: {error.strerror or error}. {mend}.", 1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
            raise
        return _fail("error: Out of memory. Lower train.batch_size, model.input_size or data.resident_gb.", 1)
    except KeyboardInterrupt as interrupt:
        return _fail(f"stopped. {interrupt}", 128 + getattr(interrupt, "signal_number", signal.SIGINT))
    return 0


def _fail(message: str, status: int) -> int:
    print("jaxkd:", message, file=sys.stderr)
    return status


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    # Orbax logs a traceback for each array that it cannot write, before the error that we report.
    handler.addFilter(lambda record: record.name not in ("absl", "asyncio"))
    logging.basicConfig(format="%(message)s", handlers=[handler])
    logging.getLogger("jaxkd").setLevel(logging.INFO)
