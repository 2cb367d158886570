"""Scores as files: report.html, which needs nothing else, beside results.json and predictions.csv."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.evaluation import plots
from jaxkd.support import guard
from jaxkd.support.files import write_json, write_text

_MISTAKES = 16


def write_report(
    folder: Path,
    results: dict[str, Any],
    scored: Sequence[Tile],
    verdicts: Verdicts,
    training: dict[str, Any] | None = None,
) -> None:
    """`training` is what a run says of itself. results.json comes last, and so marks the rest as whole."""
    text = page(
        "report.html",
        results=results,
        reliability=plots.reliability(results["calibration"]["bins"]) if scored else None,
        mistakes=_mistakes(scored, results["classes"], verdicts),
        training=training,
    )
    with guard.output(folder / "report.html") as draft:
        write_text(draft, text)
    with guard.output(folder / "results.json") as draft:
        write_json(draft, results)


def page(template: str, **contents: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxkd.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}"
    return pages.get_template(template).render(**contents)


def _mistakes(tiles: Sequence[Tile], classes: Sequence[str], verdicts: Verdicts) -> list[dict[str, Any]]:
    answers = zip(tiles, verdicts.names(classes), verdicts.probabilities.max(1), strict=True)
    wrong = sorted((each for each in answers if each[0].label != each[1]), key=lambda each: -each[2])
    return [
        {"tile": tile, "picture": plots.picture(tile.pixels()), "predicted": name, "confidence": confidence}
        for tile, name, confidence in wrong[:_MISTAKES]
    ]
