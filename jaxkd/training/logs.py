"""Measurements, written to metrics.jsonl and for TensorBoard."""

import json
import shutil
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar

from jaxkd.support.files import write_text

Row = dict[str, Any]


def read_log(workdir: Path) -> list[Row]:
    path = workdir / "metrics.jsonl"
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []  # a kill can cut the last short
    return [json.loads(line) for line in whole_lines]


class PhaseLog:
    """Goes on from step `done` of a phase. What an interrupted run logged after that is dropped."""

    def __init__(self, workdir: Path, phase: int, done: int) -> None:
        self.path, self.phase = workdir / "metrics.jsonl", phase
        kept = [row for row in read_log(workdir) if (row["phase"], row["step"]) <= (phase, done)]
        write_text(self.path, "".join(json.dumps(row) + "\n" for row in kept))
        board = workdir / "tensorboard" / f"phase{phase}"
        shutil.rmtree(board, ignore_errors=True)
        board.mkdir(parents=True)
        self.board = EventsWriter(str(board / "events"))
        for row in kept:
            if row["phase"] == phase:
                self._show(row)

    def write(self, step: int, values: dict[str, float]) -> None:
        row = {"phase": self.phase, "step": step, **values}
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        self._show(row)

    def close(self) -> None:
        self.board.close()

    def _show(self, row: Row) -> None:
        for name in sorted(row.keys() - {"phase", "step", "time"}):
            self.board.write_event(Event(wall_time=row["time"], step=row["step"], summary=scalar(name, row[name])))
        self.board.flush()
