"""A saved model's score on other labelled tiles."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxkd.classifier.model import Classifier
from jaxkd.data.gathering import labelled_tiles
from jaxkd.data.groups import groups_in, with_patients
from jaxkd.data.label_tables import Columns
from jaxkd.data.sources import find_sources
from jaxkd.data.tiles import Tile
from jaxkd.evaluation import metrics
from jaxkd.evaluation.predictions import write_predictions
from jaxkd.evaluation.report import write_report
from jaxkd.images.scale import check_mpp
from jaxkd.prediction.class_maps import ClassMap, Given
from jaxkd.prediction.judging import ModelLike, judge_tiles, opened, output_folder
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, Unfinished, some

log = logging.getLogger(__name__)


def evaluate(
    model: ModelLike,
    data: str | Path,
    out: str | Path,
    group_by: str = "",
    mpp: float | None = None,
    turns: bool = False,
    include_seen: bool = False,
    adapt: bool = False,
    path_column: str = "",
    label_column: str = "",
    classes: Given | None = None,
) -> dict[str, Any]:
    """Scores labelled tiles, and writes results.json, predictions.csv and report.html. Gives the first's contents.

    Tiles that the model learnt from are left out, with the rest of their slides, unless `include_seen`.
    With `adapt`, the scores that it gives are added apart, as `adapted`. `classes` says what the tiles' classes
    are to the model: one of its classes, several that are then scored as one, or None to leave them out.
    """
    check_mpp("--mpp", mpp)
    model, out = opened(model, adapt), output_folder(out)
    sources = find_sources(str(data), Columns(path_column, label_column, None))
    tiles = with_patients(labelled_tiles(sources, str(data), group_by))
    tiles, notes = [dataclasses.replace(tile, mpp=tile.mpp or mpp) for tile in tiles], []
    unlabelled, names = (
        sum(map(len, sources)) - len(tiles),
        ClassMap.of(classes or {}, {t.label for t in tiles}, model.classes),
    )
    if changed := [f"{theirs} is {ours or 'left out'}" for theirs, ours in names.labels.items() if theirs != ours]:
        notes.append(f"Of these tiles' classes, {some(changed, 20)}.")
    tiles = names.tiles(tiles)
    if {tile.label for tile in tiles}.isdisjoint(names.classes):
        theirs = some(sorted({tile.label for tile in tiles}))
        ours = some(model.classes, 20)
        raise Refusal(f"The classes of {data} ({theirs}) are none of {ours}. Pair them with --class=THEIRS=OURS.")
    if unlabelled:
        notes.append(f"{unlabelled} tile(s) have no label, and are left out.")
    with guard.locked(out):
        guard.check(*(out / name for name in ("predictions.csv", "report.html", "results.json")))
        verdicts, digests, causes, problems = judge_tiles(model, tiles, turns, adapt)
        seen, verdicts = model.seen.covers(tiles, digests), names.verdicts(verdicts)
        kept = np.flatnonzero(include_seen | ~seen).tolist()
        if not (rows := [row for row in kept if not causes[row]]):
            mend = "The model learnt from all of these tiles, or their slides. Give others, or add --include-seen."
            raise Unfinished(problems) if problems else Refusal(mend)
        if seen.any():
            outcome = "They are scored too, which flatters it" if include_seen else "They are left out"
            notes.append(
                f"The model learnt from {seen.sum()} of these tiles, or from slides of the same names. {outcome}."
            )
        if problems:
            notes.append(f"{len(problems)} tile(s) cannot be read, and are left out.")
        scored = [tiles[row] for row in rows]
        if unknown := sorted({tile.label for tile in scored} - set(names.classes)):
            notes.append(f"The model has no class {some(unknown, 20)}, so those tiles all count as mistakes.")
        if not seen[rows].any():
            notes.append(_note_on_slides(model, tiles, rows))
        for note in notes:
            log.warning(note)
        results = metrics.score(scored, names.classes, verdicts.at(rows))
        results |= {"folds": None, "architecture": model.architecture, "classes": names.classes}
        results |= {"tiles": {"test": len(scored)}, "notes": notes}
        if adapt:
            smoothed = verdicts.adapted([tile.group for tile in tiles])
            results["adapted"] = metrics.score(scored, names.classes, smoothed.at(rows))
        listed = [tiles[row] for row in kept], verdicts.at(kept), [causes[row] for row in kept]
        write_predictions(out / "predictions.csv", names.classes, *listed)
        write_report(out, results, scored, verdicts.at(rows))
    if problems:
        raise Unfinished(problems)
    return results


def _note_on_slides(model: Classifier, tiles: Sequence[Tile], scored: Sequence[int]) -> str:
    """Names can be compared only if they were found as the training slides' were."""
    found = [groups_in(tiles, pattern) for pattern in model.seen.patterns] or [[tile.group for tile in tiles]]
    groups = {max(own[row] for own in found) for row in scored}
    if model.seen.groups and "" not in groups:
        return f"The scored tiles come from {len(groups)} group(s) whose names no training tile had."
    return "It is not known whether these tiles share slides with the training tiles."
