"""A cohort's measurements as tables: a row for each slide and region, and one for each patient and region."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxkd.slides.ratios import Ratio, parse_ratio
from jaxkd.support import guard
from jaxkd.support.errors import Refusal, some
from jaxkd.support.tables import write_table

log = logging.getLogger(__name__)
Figures = Mapping[str, Any]  # as `mapping.measure` gives them
Row = dict[str, Any]
_COUNTS = ("tiles", "missing_tiles", "unfamiliar_tiles")
_OURS = ("slide", "path", "patient", "slides", "region", "region_mm2", "mpp", "problem")


class Entry(NamedTuple):
    """What is known of a slide."""

    name: str
    path: str
    patient: str
    carried: Mapping[str, str]  # the other columns of the user's table
    mpp: float | None
    whole: Figures | None  # None if it has no map
    regions: Mapping[str, Figures]
    problem: str


@dataclasses.dataclass(frozen=True)
class Study:
    classes: Sequence[str]
    tissue: Sequence[str]  # the classes that count as that
    ratios: Sequence[Ratio]

    @classmethod
    def of(cls, classes: Sequence[str], is_tissue: Sequence[bool], ratios: Iterable[str]) -> "Study":
        study = cls(classes, [name for name, own in zip(classes, is_tissue, strict=True) if own], ())
        parsed, taken = [parse_ratio(text, classes, study.tissue) for text in ratios], study.columns
        names = [ratio.name.casefold() for ratio in parsed]
        if twice := [name for name in names if name in taken or names.count(name) > 1]:
            raise Refusal(f"There is a column called {twice[0]} already. Give that --ratio another name.")
        return dataclasses.replace(study, ratios=parsed)

    @property
    def columns(self) -> set[str]:
        return {name.casefold() for name in (*_OURS, *self.measured([]))}

    def measured(self, parts: Sequence[Figures]) -> Row:
        """Areas are summed first, so a share or ratio weighs each slide by its tissue. None is a missing value."""

        def total(key: str) -> float:
            return sum(each[key] for each in parts)

        areas, tissue = {name: sum(each["areas"][name] for each in parts) for name in self.classes}, total("tissue_mm2")
        row = {
            **{key: total(key) for key in _COUNTS},
            "coverage": _share(tissue, total("region_mm2")),
            "tissue_mm2": tissue,
            **{f"mm2_{name}": area for name, area in areas.items()},
            **{f"share_{name}": _share(areas[name], tissue) for name in self.tissue},
            "unfamiliar_share": _share(total("unfamiliar_mm2"), tissue),
            **{ratio.name: ratio.of(areas) for ratio in self.ratios},
        }
        return {key: round(value, 6) if parts and value is not None else None for key, value in row.items()}

    def write(self, out: Path, entries: Sequence[Entry]) -> list[Path]:
        """areas.csv and, if the slides have patients, patients.csv."""
        taken, regions = self.columns, _spellings(name for each in entries for name in each.regions)
        given = dict.fromkeys(name for each in entries for name in each.carried)
        headings = {name: f"{name}_given" if name.casefold() in taken else name for name in given}
        entries = [
            each._replace(
                carried={heading: each.carried.get(name, "") for name, heading in headings.items()},
                regions={regions[name.casefold()]: own for name, own in each.regions.items()},
            )
            for each in entries
        ]
        patients, slides = collections.defaultdict(list), []
        spellings = _spellings(each.patient for each in entries)
        for each in entries:
            patients[patient := spellings[each.patient.casefold()]].append(each)
            known = {"slide": each.name, "path": each.path} | ({"patient": patient} if any(spellings) else {})
            slides += self._rows(
                {**known, **each.carried, "mpp": each.mpp and round(each.mpp, 6)}, [each], bool(regions)
            )
        _write(out / "areas.csv", slides)
        if not any(patients) and not guard.has_record(out / "patients.csv"):
            return [out / "areas.csv"]
        if (nameless := patients.pop("", None)) and patients:
            log.warning("No patient is given for %s, so patients.csv lacks them.", some(each.name for each in nameless))
        _write(out / "patients.csv", self._by_patient(patients, list(headings.values()), bool(regions)))
        return [out / "areas.csv", out / "patients.csv"]

    def _by_patient(self, patients: Mapping[str, list[Entry]], carried: list[str], regions: bool) -> list[Row]:
        """It keeps the columns in which no patient's slides disagree. A cell may be filled for only one of them."""
        cells = {
            patient: {name: {each.carried[name] for each in own} - {""} for name in carried}
            for patient, own in patients.items()
        }
        kept, rows = [name for name in carried if all(len(own[name]) < 2 for own in cells.values())], []
        for patient, own in sorted(patients.items()):
            known = {"patient": patient} | {name: "".join(cells[patient][name]) for name in kept}
            rows += self._rows(known, own, regions, count=True)
        return rows

    def _rows(self, known: Row, slides: Sequence[Entry], regions: bool, count: bool = False) -> list[Row]:
        by_region = collections.defaultdict(list)
        for each in slides:
            for name, figures in (each.regions or {"": each.whole}).items() if each.whole else ():
                by_region[name].append(figures)
        problem = " ".join(f"{each.name}: " * count + each.problem for each in slides if each.problem)
        rows = []
        for name, parts in (by_region or {"": []}).items():
            size = round(sum(each["region_mm2"] for each in parts), 6) if parts else None
            where = {"region": name, "region_mm2": size} if regions else {}
            rows.append(known | where | ({"slides": len(parts)} if count else {}) | self.measured(parts))
        return [row | {"problem": problem} for row in rows]


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _spellings(names: Iterable[str]) -> dict[str, str]:
    """`Tumour bed` on one slide and `tumour bed` on the next are one region."""
    return {name.casefold(): name for name in reversed(list(names))}


def _write(target: Path, rows: list[Row]) -> None:
    with guard.output(target) as draft:
        write_table(draft, list(rows[0]) if rows else ["patient"], (list(row.values()) for row in rows))
