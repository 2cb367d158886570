"""A saved model on new data: tiles and slides to predict, or labelled tiles to score it on."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxkd import runtime
from jaxkd.classifier import Classifier, Verdicts, load
from jaxkd.data.dataset import labelled_tiles
from jaxkd.data.decode import Unreadable
from jaxkd.data.resize import same_field
from jaxkd.data.sources import find_tiles, groups_in
from jaxkd.data.store import digest
from jaxkd.data.tables import write_table
from jaxkd.data.tiles import Tile
from jaxkd.errors import Refusal, Unfinished, some
from jaxkd.evaluation.predictions import verdict_columns, verdict_rows
from jaxkd.files import write_json
from jaxkd.overwriting import refuse_users_own, remembered
from jaxkd.slides.finding import sort_inputs
from jaxkd.slides.reading import PLAUSIBLE_MPP

log = logging.getLogger(__name__)
ModelLike = Classifier | str | Path


def predict(
    model: ModelLike,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    mpp: float | None = None,
    kind: str | None = None,
    stride: int | None = None,
    turns: bool = False,
    model_mpp: float | None = None,
    adapt: bool = False,
) -> list[Path]:
    """Writes predictions.csv for the tiles, and a map of each slide with areas.csv. Gives those tables' paths.

    If some inputs cannot be read, it does the rest and then raises `Unfinished`.
    """
    if stride is not None and stride < 1:
        raise Refusal(f"--stride is {stride}. Set it to 1 or more pixels.")
    model, out = _begin(model, out, mpp, model_mpp, adapt)
    slides, tiles = sort_inputs([inputs] if isinstance(inputs, str | Path) else inputs, out, kind, max(model.tile_size))
    written, problems = [], []
    if tiles:
        verdicts, _, causes = _read_and_predict(model, tiles, mpp, turns, adapt)
        verdicts = verdicts.adapted([tile.group for tile in tiles]) if adapt else verdicts
        written.append(_write(out, model, tiles, verdicts, causes))
        problems += _unreadable(tiles, causes)
    if slides:
        from jaxkd.slides.cohort import map_slides  # a single tile need not wait for these imports

        problems += map_slides(model, slides, out, {"mpp": mpp, "stride": stride, "turns": turns, "adapt": adapt})
        written.append(remembered(out / "areas.csv"))
    if problems:
        raise Unfinished(problems)
    return written


def evaluate(
    model: ModelLike,
    data: str | Path,
    out: str | Path,
    group_by: str = "",
    mpp: float | None = None,
    turns: bool = False,
    include_seen: bool = False,
    adapt: bool = False,
) -> dict[str, Any]:
    """Scores labelled tiles, and writes results.json, predictions.csv and report.html. Gives the first's contents.

    Tiles that the model learnt from are left out, with the rest of their slides, unless `include_seen`.
    With `adapt`, the scores that it gives are added apart, as `adapted`.
    """
    from jaxkd.evaluation import metrics
    from jaxkd.evaluation.report import write_report

    model, out = _begin(model, out, mpp, None, adapt)
    if not (out / "predictions.csv").exists() and any(
        (out / name).exists() for name in ("results.json", "report.html")
    ):
        raise Refusal(f"{out} holds a results.json or report.html that jaxkd did not write. Choose another --out.")
    found = find_tiles(data)
    tiles, notes = labelled_tiles(found, str(data), group_by), []
    if {tile.label for tile in tiles}.isdisjoint(model.classes):
        theirs = some(sorted({tile.label for tile in tiles}))
        raise Refusal(f"The classes of {data} ({theirs}) are none of {some(model.classes, 20)}. Name them alike.")
    if len(tiles) < len(found):
        notes.append(f"{len(found) - len(tiles)} tile(s) have no label, and are left out.")
    verdicts, digests, causes = _read_and_predict(model, tiles, mpp, turns, adapt)
    seen = model.has_learnt(digests, tiles)
    if seen.any():
        outcome = "They are scored too, which flatters it" if include_seen else "They are left out"
        notes.append(f"The model learnt from {seen.sum()} of these tiles, or from slides of the same names. {outcome}.")
    kept = np.flatnonzero(include_seen | ~seen)
    scored = [row for row in kept.tolist() if not causes[row]]
    problems = _unreadable(tiles, causes)
    if not scored:
        mend = "The model learnt from all of these tiles, or their slides. Give others, or add --include-seen."
        raise Unfinished(problems) if problems else Refusal(mend)
    if problems:
        notes.append(f"{len(problems)} tile(s) cannot be read, and are left out.")
    if unknown := sorted({tiles[row].label for row in scored} - set(model.classes)):
        notes.append(f"The model has no class {some(unknown, 20)}, so those tiles all count as mistakes.")
    if not seen[scored].any():
        notes.append(_note_on_slides(model, tiles, scored))
    for note in notes:
        log.warning(note)
    scores = [tiles[row] for row in scored], model.classes, verdicts.probabilities[scored]
    results = metrics.score(*scores) | {"folds": None, "architecture": model.architecture, "classes": model.classes}
    results |= {"tiles": {"test": len(scored)}, "notes": notes}
    if adapt:
        shared_out = verdicts.adapted([tile.group for tile in tiles]).probabilities[scored]
        results["adapted"] = metrics.score(*scores[:2], shared_out)
    as_scored = verdicts._replace(blank=np.zeros(len(tiles), bool)).at(kept)  # each has a label, so none is `glass`
    _write(out, model, [tiles[row] for row in kept], as_scored, [causes[row] for row in kept])
    write_report(out / "report.html", results, *scores)
    write_json(out / "results.json", results)
    if problems:
        raise Unfinished(problems)
    return results


def _begin(
    model: ModelLike, out: str | Path, mpp: float | None, model_mpp: float | None, adapt: bool
) -> tuple[Classifier, Path]:
    for option, value in (("--mpp", mpp), ("--model-mpp", model_mpp)):
        if value is not None and not PLAUSIBLE_MPP[0] <= value <= PLAUSIBLE_MPP[1]:
            raise Refusal(f"{option} is {value}. Set it from {PLAUSIBLE_MPP[0]} up to {PLAUSIBLE_MPP[1]} µm/px.")
    out = Path(out).expanduser().absolute()
    if (out / "run.json").exists():
        raise Refusal(f"{out} is a training run's workdir, whose results would be overwritten. Choose another --out.")
    for table in (out / "predictions.csv", out / "areas.csv"):
        refuse_users_own(table)
    runtime.tune_process()
    model = model if isinstance(model, Classifier) else load(model)
    if adapt and not model.known:
        raise Refusal("--adapt needs the model/ folder of a whole run, of format 2 or later. Train it again.")
    out.mkdir(parents=True, exist_ok=True)
    return dataclasses.replace(model, mpp=model_mpp) if model_mpp else model, out


def _note_on_slides(model: Classifier, tiles: Sequence[Tile], scored: Sequence[int]) -> str:
    """Names can be compared only if they were found as the training slides' were."""
    found = groups_in(tiles, model.group_by) if model.group_by else [tile.group for tile in tiles]
    if model.learnt_groups and "" not in (groups := {found[row] for row in scored}):
        return f"The scored tiles come from {len(groups)} group(s) whose names no training tile had."
    return "It is not known whether these tiles share slides with the training tiles."


def _read_and_predict(
    model: Classifier, tiles: Sequence[Tile], mpp: float | None, turns: bool, adapt: bool
) -> tuple[Verdicts, list[str], list[str]]:
    """Each tile's verdict and digest, and why it could not be read, if so."""
    digests, causes, resized = [""] * len(tiles), [""] * len(tiles), []

    def read(row: int) -> np.ndarray | None:
        try:
            pixels = tiles[row].pixels()
        except Unreadable as error:
            causes[row] = str(error)
            return None
        digests[row], own_mpp = digest(pixels), mpp or tiles[row].mpp
        if own_mpp and model.mpp:
            return same_field(pixels, own_mpp, model.tile_size, model.mpp)
        if pixels.shape[:2] != model.tile_size:
            resized.append(row)
        return pixels

    verdicts = model.over(read, tqdm(range(len(tiles)), "Predicting", leave=False, disable=None), turns, adapt)
    if resized:
        log.warning("%d tile(s) were scaled to the model's %d×%d px.", len(resized), *model.tile_size[::-1])
    if verdicts.unfamiliar.any():
        log.warning("%d tile(s) look unlike any in training, and are marked unfamiliar.", verdicts.unfamiliar.sum())
    return verdicts, digests, causes


def _unreadable(tiles: Sequence[Tile], causes: Sequence[str]) -> list[str]:
    problems = [f"{tile.path} cannot be read: {cause}." for tile, cause in zip(tiles, causes, strict=True) if cause]
    for problem in problems:
        log.warning(problem)
    return problems


def _write(out: Path, model: Classifier, tiles: Sequence[Tile], verdicts: Verdicts, causes: list[str]) -> Path:
    rows = (
        [tile.path, tile.label, *row] for tile, row in zip(tiles, verdict_rows(model, verdicts, causes), strict=True)
    )
    write_table(out / "predictions.csv", ["path", "label", *verdict_columns(model.classes)], rows)
    return remembered(out / "predictions.csv")
