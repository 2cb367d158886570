"""Many slides into one folder: each is mapped once, and their areas are gathered into areas.csv."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxkd.classifier.model import Classifier
from jaxkd.slides.finding import SlideFile, fingerprint, named, refuse_another_slide
from jaxkd.slides.grid import Grid
from jaxkd.slides.mapping import OUTPUTS, Options, map_slide, write_map
from jaxkd.support import guard
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal
from jaxkd.support.files import from_disk, read_json, write_json
from jaxkd.support.tables import write_table

log = logging.getLogger(__name__)
RECORD = ".map.json"
_RULES = 2  # raise it when a slide would be mapped differently, and earlier maps are made again
Record = dict[str, Any]


def map_slides(model: Classifier, slides: Sequence[SlideFile], out: Path, options: Options) -> list[str]:
    """Gives what went wrong, a line for each slide. One bad slide does not stop the rest."""
    if not model.mpp:
        raise Refusal("The model does not know its tiles' µm/px, which slides are scaled to. Give it as --model-mpp.")
    precision = model.own_graphs.precision if model.own_graphs else model.dtype
    told = key_of(model.digest, precision, model.classes, model.glass, sorted(model.colours.items()))
    mapper, failed = {"model": told, "model_mpp": model.mpp, "rules": _RULES}, {}
    for name, file in named(slides, _records(out)).items():
        try:
            if missing := _map_once(model, mapper, file, out, name, options)["missing_tiles"]:
                failed[name] = file.path, f"{file.path} is damaged at {missing} tile(s), which are marked missing."
                log.warning(failed[name][1])
        except Refusal as refusal:
            log.warning("%s: not mapped. %s", name, refusal)
            failed[name] = file.path, str(refusal)
    rows = {name: each for name, each in _records(out).items() if each["mapper"] == mapper and "areas" in each}
    for name, (path, problem) in failed.items():
        rows[name] = rows.get(name, {"path": str(path)}) | {"problem": problem}
    _write_areas(out / "areas.csv", model.classes, rows)
    return [problem for _, problem in failed.values()]


def _map_once(model: Classifier, mapper: Record, file: SlideFile, out: Path, name: str, options: Options) -> Record:
    record_path, outputs = out / f"{name}{RECORD}", {suffix: out / f"{name}{suffix}" for suffix in OUTPUTS}
    record: Record = {"path": str(file.path), "file": fingerprint(file.path), "mapper": mapper}
    before = read_json(record_path) if record_path.exists() else {}
    refuse_another_slide(out, name, before, record)
    for suffix, written in before.get("outputs", {}).items():  # up to 0.3.0, their digests were kept here
        if outputs[suffix].exists() and fingerprint(outputs[suffix]) == written:
            guard.adopt(outputs[suffix])
    slide = (file := file.as_before(before if before.get("file") == record["file"] else {})).open()
    record |= {"options": options._asdict(), "mpp": slide.mpp, "given_mpp": file.mpp}
    whole = before.get("missing_tiles") == 0 and all(path.exists() for path in outputs.values())
    if whole and all(before[key] == record[key] for key in ("file", "mapper", "options", "mpp")):
        log.info("%s: already mapped by this model.", name)
        record = before | record
    else:
        guard.check(*outputs.values())
        grid = Grid.over(slide, model.tile_size, mapper["model_mpp"], options.stride)
        write_json(record_path, record)  # claims the names, and says that they are not yet whole
        record |= write_map(model, map_slide(model, grid, options), out, name)
    write_json(record_path, record)
    return record


def _records(out: Path) -> dict[str, dict[str, Any]]:
    return {path.name.removesuffix(RECORD): read_json(path) for path in out.glob(f"[!.]*{RECORD}")}


def _write_areas(target: Path, classes: tuple[str, ...], records: Mapping[str, dict[str, Any]]) -> None:
    counts = ["mpp", "tiles", "missing_tiles", "unfamiliar_tiles", "coverage", "tissue_mm2"]

    def figures(record: dict[str, Any]) -> list[object]:
        if "areas" not in record:
            return [""] * (len(counts) + len(classes))
        areas = record["areas"].values()
        return [round(each, 6) for each in (*(record[key] for key in counts), *areas)]

    header = ["slide", "path", *counts, *(f"mm2_{name}" for name in classes), "problem"]
    rows = (
        [from_disk(name), each["path"], *figures(each), each.get("problem", "")]
        for name, each in sorted(records.items())
    )
    with guard.output(target) as draft:
        write_table(draft, header, rows)
