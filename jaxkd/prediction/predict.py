"""A saved model on new tiles and slides."""

from collections.abc import Sequence
from pathlib import Path

from jaxkd.classifier.model import Classifier
from jaxkd.data.label_tables import Columns
from jaxkd.data.tiles import Tile
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.prediction.judging import ModelLike, check_stride, judge_tiles, opened, output_folder
from jaxkd.slides.finding import Inputs, SlideFile, sort_inputs
from jaxkd.slides.options import Options
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished
from jaxkd.support.parts import WHOLE, Part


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
    annotations: str | Path | None = None,
    ratios: str | Sequence[str] = (),
    part: Part = WHOLE,
) -> list[Path]:
    """Writes predictions.csv for the tiles, and a map of each slide with areas.csv. Gives the tables' paths.

    Slides are measured inside their QuPath `annotations`, if given. A ratio is like `tsr=stroma/(tumour+stroma)`.
    `part` (2, 3) maps the second third of the slides, and (0, 1) only writes the tables. If some inputs
    cannot be read, it does the rest and then raises `Unfinished`.
    """
    check_stride(stride)
    model, out = opened(model, adapt, model_mpp), output_folder(out)
    slides, tiles = sort_inputs(inputs, out, kind, max(model.tile_size), mpp, Columns(path_column, label_column, None))
    if not slides and (annotations or ratios or part != WHOLE):
        raise Refusal("--annotations, --ratio and --part are for slides, and these inputs are tiles. Add --as=slide.")
    options = Options(stride, turns, adapt, Path(annotations).expanduser() if annotations else None)
    return predict_sorted(model, slides, tiles, out, options, [ratios] if isinstance(ratios, str) else ratios, part)


def predict_sorted(
    model: Classifier,
    slides: Sequence[SlideFile],
    tiles: Sequence[Tile],
    out: Path,
    options: Options,
    ratios: Sequence[str] = (),
    part: Part = WHOLE,
) -> list[Path]:
    tables, problems = [out / "predictions.csv"] * bool(tiles and part[0] == 1), list[str]()
    with guard.locked(out, task="" if part == WHOLE else "-{}-of-{}".format(*part)):
        guard.check(*tables)
        if slides:
            from jaxkd.slides.cohort import Cohort  # a single tile need not wait for these imports
            from jaxkd.slides.study import Study

            cohort = Cohort(model, out, options, Study.of(model.classes, model.is_tissue, ratios))
            written, problems = cohort.map(slides, part)
            tables += written
        if tiles and part[0] == 1:
            found = judge_tiles(model, tiles, options.turns, options.adapt)
            verdicts = found.verdicts.adapted([tile.group for tile in tiles]) if options.adapt else found.verdicts
            write_predictions(tables[0], model.classes, tiles, verdicts, found.causes)
            problems += found.problems
    if problems:
        raise Unfinished(problems)
    return tables
