"""Scores as files: report.html, which needs nothing else, beside results.json and predictions.csv."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.evaluation import plots
from jaxkd.evaluation.pages import page
from jaxkd.support import guard
from jaxkd.support.files import write_json, write_text
from jaxkd.support.threads import ahead

_SUREST, _MOST_PICTURED = 16, 2000  # mistakes. Those past the second are listed without pictures


def write_report(
    folder: Path,
    results: dict[str, Any],
    scored: Sequence[Tile],
    verdicts: Verdicts,
    training: dict[str, Any] | None = None,
) -> None:
    """`training` is what a run says of itself. results.json comes last, and so marks the rest as whole."""
    mistakes, by_kind = _mistakes(scored, results["classes"], verdicts), collections.defaultdict(list)
    for each in mistakes[_SUREST:]:
        by_kind[each["tile"].label, each["predicted"]].append(each)
    text = page(
        "report.html",
        results=results,
        reliability=plots.reliability(results["calibration"]["bins"]) if scored else None,
        mistakes=mistakes[:_SUREST],
        by_kind=sorted(by_kind.items(), key=lambda each: -len(each[1])) if mistakes[_SUREST:] else [],
        training=training,
    )
    with guard.output(folder / "report.html") as draft:
        write_text(draft, text)
    with guard.output(folder / "results.json") as draft:
        write_json(draft, results)


def _mistakes(tiles: Sequence[Tile], classes: Sequence[str], verdicts: Verdicts) -> list[dict[str, Any]]:
    answers = zip(tiles, verdicts.names(classes), verdicts.probabilities.max(1), strict=True)
    wrong = sorted((each for each in answers if each[0].label != each[1]), key=lambda each: -each[2])

    def shown(rank: int) -> dict[str, Any]:
        tile, name, confidence = wrong[rank]
        picture = plots.picture(tile.pixels(), 256 if rank < _SUREST else 128) if rank < _MOST_PICTURED else None
        return {"tile": tile, "picture": picture, "predicted": name, "confidence": confidence}

    return list(ahead(shown, range(len(wrong))))
