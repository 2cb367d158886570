"""How a slide is to be mapped."""

from pathlib import Path
from typing import NamedTuple


class Options(NamedTuple):
    stride: int | None = None
    turns: bool = False
    adapt: bool = False
    annotations: Path | None = None  # the outlines to measure in: a file, or a folder of them
