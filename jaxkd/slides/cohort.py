"""Many slides into one folder: each is mapped once, and their figures are gathered into tables and a page."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxkd.classifier.model import Classifier
from jaxkd.data.colours import palette, spell
from jaxkd.slides import qupath
from jaxkd.slides.cohort_page import write_page
from jaxkd.slides.finding import SlideFile, fingerprint, named, refuse_another_slide
from jaxkd.slides.mapping import grid_for, map_slide, model_mpp, outputs_of, write_map
from jaxkd.slides.options import Options
from jaxkd.slides.regions import read_regions
from jaxkd.slides.study import Entry, Study
from jaxkd.support import guard
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk, read_json, write_json
from jaxkd.support.parts import Part, own_part

log = logging.getLogger(__name__)
RECORD = ".map.json"
_RULES = 3  # raise it when a slide would be mapped differently, and earlier maps are made again
_NOT_YET = "It has not been mapped yet."
Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Cohort:
    model: Classifier
    out: Path
    options: Options
    study: Study

    def map(self, slides: Sequence[SlideFile], part: Part) -> tuple[list[Path], list[str]]:
        """Gives the tables, and what went wrong, a line for each slide. One bad slide does not stop the rest."""
        mapper, files, problems = self._mapper(), named(slides, self._records()), list[str]()
        paths = {name: file.path for name, file in files.items()}
        outlines = qupath.files_for(self.options.annotations, paths) if self.options.annotations else {}
        guard.check(*(self.out / name for name in ("areas.csv", "cohort.html")))
        guard.check(*[self.out / "patients.csv"] * any(file.patient for file in slides))
        for name in own_part(sorted(files), part):
            try:
                self._failure(name).unlink(missing_ok=True)
                if problem := _damage(self._map_once(mapper, name, files[name], outlines.get(name))):
                    log.warning(problem)
            except Refusal as refusal:
                log.warning("%s: not mapped. %s", name, problem := str(refusal))
                write_json(self._failure(name), problem)
            problems += filter(None, [problem])
        with guard.locked(self.out, task="-tables"):  # other machines write these too
            entries, classes = self._entries(mapper, files, outlines), self.model.classes
            colours = dict(zip(classes, map(spell, palette(classes, self.model.colours)), strict=True))
            write_page(self.out / "cohort.html", self.study, colours, entries)
            return self.study.write(self.out, entries), problems

    def _mapper(self) -> Record:
        model = self.model
        precision = model.own_graphs.precision if model.own_graphs else model.dtype
        told = key_of(model.digest, precision, model.classes, model.glass, sorted(model.colours.items()))
        return {"model": told, "model_mpp": model_mpp(model), "rules": _RULES}

    def _map_once(self, mapper: Record, name: str, file: SlideFile, outlines: Path | None) -> Record:
        record_path, outputs = self.out / f"{name}{RECORD}", outputs_of(self.out, name)
        record: Record = {"path": str(file.path), "file": fingerprint(file.path), "mapper": mapper}
        before = read_json(record_path) if record_path.exists() else {}
        refuse_another_slide(self.out, name, before, record)
        for suffix, written in before.get("outputs", {}).items():  # up to 0.3.0, their digests were kept here
            if outputs[suffix].exists() and fingerprint(outputs[suffix]) == written:
                guard.adopt(outputs[suffix])
        slide = (file := file.as_before(before if before.get("file") == record["file"] else {})).open()
        if self.options.annotations and not outlines:
            raise Refusal(f"{self.options.annotations} has no outlines for it. Add {name}.geojson.")
        regions = read_regions(outlines, slide.bounds) if outlines else {}
        record |= self._asked(outlines) | {"mpp": slide.mpp, "given_mpp": file.mpp}
        record |= {"outlines": key_of([(key, area.wkb) for key, area in regions.items()]), **_told(file, before)}
        whole = before.get("missing_tiles") == 0 and all(path.exists() for path in outputs.values())
        if whole and all(before.get(key) == record[key] for key in ("file", "mapper", "options", "mpp", "outlines")):
            log.info("%s: already mapped by this model.", name)
            record = before | record
        else:
            self._keep_corrections(outputs[".geojson"])
            guard.check(*outputs.values())
            grid = grid_for(self.model, slide, self.options.stride)
            write_json(record_path, record)  # claims the names, and says that they are not yet whole
            record |= write_map(self.model, map_slide(self.model, grid, self.options, regions), self.out, name)
        write_json(record_path, record)
        return record

    def _asked(self, outlines: Path | None) -> Record:
        options = {key: getattr(self.options, key) for key in ("stride", "turns", "adapt")}
        return {"options": options, "annotations": outlines and fingerprint(outlines)}

    def _keep_corrections(self, cells: Path) -> None:
        """A map that was corrected in QuPath and saved over itself makes way for the next."""
        if guard.is_edited(cells):
            (folder := self.out / "corrected").mkdir(exist_ok=True)
            kept = next(path for n in itertools.count(1) if not (path := folder / f"{cells.stem}.{n}.geojson").exists())
            log.info("%s has been edited, and is kept as %s.", cells.name, cells.rename(kept))

    def _entries(self, mapper: Record, files: Mapping[str, SlideFile], outlines: Mapping[str, Path]) -> list[Entry]:
        """The slides that are given, and any others that this model has mapped into the folder."""
        records = {name: each for name, each in self._records().items() if each["mapper"] == mapper and "areas" in each}
        entries = []
        for name in sorted({*records, *files}):
            file, record = files.get(name), records.get(name, {})
            if file and self._failure(name).exists():
                record, problem = {}, read_json(self._failure(name))
            elif file and not self._asked(outlines.get(name)).items() <= record.items():
                record, problem = {}, _NOT_YET
            else:
                problem = _damage(record)
            told: Record = record | ({"path": str(file.path), **_told(file, record)} if file else {})
            known = told["path"], told["patient"], told["carried"], record.get("mpp")
            entries.append(Entry(from_disk(name), *known, record or None, record.get("regions", {}), problem))
        return entries

    def _records(self) -> dict[str, Record]:
        return {path.name.removesuffix(RECORD): read_json(path) for path in self.out.glob(f"[!.]*{RECORD}")}

    def _failure(self, name: str) -> Path:
        """Holds why a slide was not mapped, for whichever machine writes the tables."""
        return self.out / f".{name}.failed.json"


def _told(file: SlideFile, before: Record) -> Record:
    """What a table says of a slide holds when it comes again without one."""
    if file.carried is None:
        return {"patient": before.get("patient", ""), "carried": before.get("carried", {})}
    return {"patient": file.patient, "carried": dict(file.carried)}


def _damage(record: Record) -> str:
    missing = record["missing_tiles"]
    return f"{record['path']} is damaged at {missing} tile(s), which are marked missing." if missing else ""
