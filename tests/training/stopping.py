"""The tests' config, in a process that signals itself at a set point, so that no test races it.

STOP is like `SIGTERM step 7`, or `SIGKILL` and one of `start`, `checkpoint 4` or `delivery`. LATE is the seconds
that it takes to find its tiles.
"""

import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

import orbax.checkpoint as ocp

from jaxkd.experiment import delivery, run
from jaxkd.training import loop
from tests.support import get_config  # noqa: F401 (this file is a config)


def _stop_in(owner, name, when):
    usual = getattr(owner, name)

    def watched(*given):
        if when(*given):
            signal.raise_signal(getattr(signal, kind))
        return usual(*given)

    setattr(owner, name, watched)


def _half_written(checkpointer, folder, arrays):
    return folder.name == number[0] and not folder.with_suffix(".orbax-checkpoint-tmp").mkdir()


if os.environ.get("LATE"):
    _stop_in(run, "gather", lambda *_: time.sleep(float(os.environ["LATE"])))

if os.environ.get("STOP"):
    kind, place, *number = os.environ["STOP"].split()
    _stop_in(
        *{
            "start": (run, "run_phases", lambda *_: True),
            "step": (loop, "settings_at", lambda lesson, step, _: str(step + 1) == number[0]),
            "checkpoint": (ocp.Checkpointer, "save", _half_written),
            "delivery": (delivery, "write_predictions", lambda *_: True),
        }[place]
    )
