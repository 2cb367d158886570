"""A saved model on new tiles and slides."""

import dataclasses
from pathlib import Path

from jaxkd.data.label_tables import Columns
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.images.scale import check_mpp
from jaxkd.prediction.judging import ModelLike, judge_tiles, opened, output_folder
from jaxkd.slides.finding import Inputs, sort_inputs
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished


def predict(
    model: ModelLike,
    inputs: Inputs,
    out: str | Path,
    mpp: float | None = None,
    kind: str | None = None,
    stride: int | None = None,
    turns: bool = False,
    model_mpp: float | None = None,
    adapt: bool = False,
    path_column: str = "",
    label_column: str = "",
) -> list[Path]:
    """Writes predictions.csv for the tiles, and a map of each slide with areas.csv. Gives those tables' paths.

    If some inputs cannot be read, it does the rest and then raises `Unfinished`.
    """
    if stride is not None and stride < 1:
        raise Refusal(f"--stride is {stride}. Set it to 1 or more pixels.")
    check_mpp("--model-mpp", model_mpp)
    model, out = opened(model, adapt), output_folder(out)
    model = dataclasses.replace(model, mpp=model_mpp) if model_mpp else model
    slides, tiles = sort_inputs(inputs, out, kind, max(model.tile_size), mpp, Columns(path_column, label_column, None))
    tables, problems = [out / "predictions.csv"] * bool(tiles) + [out / "areas.csv"] * bool(slides), []
    with guard.locked(out):
        guard.check(*tables)
        if tiles:
            found = judge_tiles(model, tiles, turns, adapt)
            verdicts = found.verdicts.adapted([tile.group for tile in tiles]) if adapt else found.verdicts
            write_predictions(tables[0], model.classes, tiles, verdicts, found.causes)
            problems += found.problems
        if slides:
            from jaxkd.slides.cohort import map_slides  # a single tile need not wait for these imports
            from jaxkd.slides.mapping import Options

            problems += map_slides(model, slides, out, Options(stride, turns, adapt))
    if problems:
        raise Unfinished(problems)
    return tables
