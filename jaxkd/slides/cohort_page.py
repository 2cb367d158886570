"""cohort.html: each slide's picture and shares, and the slides to check first."""

import statistics
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxkd.evaluation.pages import page
from jaxkd.slides.study import Entry, Study
from jaxkd.support import guard
from jaxkd.support.files import write_text

_UNFAMILIAR = 0.2  # of the tissue. A real slide's mixed cells alone come near this
_LITTLE_TISSUE = 0.1  # of the median slide's


def write_page(target: Path, study: Study, colours: Mapping[str, str], entries: Sequence[Entry]) -> None:
    usual = statistics.median([each.whole["tissue_mm2"] for each in entries if each.whole] or [0])
    slides = [_shown(study, each, usual) for each in entries]
    doubtful = sorted((each for each in slides if each["doubt"]), key=lambda each: -each["urgency"])
    with guard.output(target) as draft:
        write_text(draft, page("cohort.html", study=study, colours=colours, slides=slides, doubtful=doubtful))


def _shown(study: Study, entry: Entry, usual_mm2: float) -> dict[str, Any]:
    whole = study.measured([entry.whole] if entry.whole else [])
    unfamiliar, mm2 = whole["unfamiliar_share"] or 0, whole["tissue_mm2"] or 0
    doubts = [
        (3, entry.problem),
        (2, "No tissue was found." * (not mm2)),
        (1 + unfamiliar, f"{unfamiliar:.0%} of its tissue is unlike any training tile." * (unfamiliar >= _UNFAMILIAR)),
        (
            1,
            f"It has little tissue: {mm2:.2g} mm², where most have {usual_mm2:.2g}."
            * (mm2 < _LITTLE_TISSUE * usual_mm2),
        ),
    ]
    urgency, doubt = next((each for each in doubts if each[1]), (0, ""))
    rows = {name: study.measured([own]) for name, own in entry.regions.items()} or {"": whole}
    link = urllib.parse.quote(entry.name, errors="surrogateescape")
    return {"entry": entry, "link": link, "rows": rows, "urgency": urgency, "doubt": doubt}
