"""What `predict`, `evaluate` and `embed` share: opening the model, and judging tiles that may be unreadable."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.model import Classifier
from jaxkd.classifier.storage import load
from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.images.decode import Unreadable, digest
from jaxkd.images.scale import check_mpp
from jaxkd.support.errors import Refusal, warn_of
from jaxkd.support.threads import progress

log = logging.getLogger(__name__)
ModelLike = Classifier | str | Path


class Judged(NamedTuple):
    verdicts: Verdicts
    digests: list[str]
    causes: list[str]  # for each tile: why it could not be read, if so
    problems: list[str]  # a line for each of those


def opened(model: ModelLike, adapt: bool = False, mpp: float | None = None) -> Classifier:
    check_mpp("--model-mpp", mpp)
    model = model if isinstance(model, Classifier) else load(model)
    if adapt and not model.known:
        raise Refusal("--adapt needs the model/ folder of a whole run, of format 2 or later. Train it again.")
    return dataclasses.replace(model, mpp=mpp) if mpp else model


def check_stride(stride: int | None) -> None:
    if stride is not None and stride < 1:
        raise Refusal(f"--stride is {stride}. Set it to 1 or more pixels.")


def output_folder(out: str | Path) -> Path:
    out = Path(out).expanduser().absolute()
    if (out / "run.json").exists():
        raise Refusal(f"{out} is a training run's workdir, whose results would be overwritten. Choose another --out.")
    return out


def judge_tiles(model: Classifier, tiles: Sequence[Tile], turns: bool, adapt: bool) -> Judged:
    digests, causes, resized = [""] * len(tiles), [""] * len(tiles), []

    def read(row: int) -> np.ndarray | None:
        try:
            pixels = tiles[row].pixels()
        except Unreadable as error:
            causes[row] = str(error)
            return None
        digests[row] = digest(pixels)
        if pixels.shape[:2] != model.tile_size and not (tiles[row].mpp and model.mpp):
            resized.append(row)
        return model.scale.bring(pixels, tiles[row].mpp)

    verdicts = model.over(Source(read, progress(range(len(tiles)), "Predicting"), cached=True), turns, adapt)
    if resized:
        log.warning("%d tile(s) were scaled to the model's %d×%d px.", len(resized), *model.tile_size[::-1])
    if verdicts.unfamiliar.any():
        log.warning("%d tile(s) look unlike any in training, and are marked unfamiliar.", verdicts.unfamiliar.sum())
    problems = [f"{tile.path} cannot be read: {cause}." for tile, cause in zip(tiles, causes, strict=True) if cause]
    warn_of(problems)
    return Judged(verdicts, digests, causes, problems)
