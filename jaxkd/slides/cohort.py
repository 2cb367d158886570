"""Many slides into one folder: each is mapped once, and their areas are gathered into areas.csv."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxkd.classifier import Classifier
from jaxkd.data.tables import write_table
from jaxkd.errors import Refusal
from jaxkd.files import read_json, write_json
from jaxkd.slides.finding import fingerprint, named, refuse_another_slide
from jaxkd.slides.grid import Grid
from jaxkd.slides.mapping import OUTPUTS, map_slide
from jaxkd.slides.reading import Slide

log = logging.getLogger(__name__)
RECORD = ".map.json"


def map_slides(model: Classifier, slides: Sequence[Path], out: Path, options: dict[str, Any]) -> list[str]:
    """Gives what went wrong, a line for each slide. One bad slide does not stop the rest."""
    if not model.mpp:
        raise Refusal("The model does not know its tiles' µm/px, which slides are scaled to. Give it as --model-mpp.")
    mapper, failed, problems = {"model": model.digest, "model_mpp": model.mpp}, {}, []
    for name, path in named(slides, _records(out)).items():
        record_path = out / f"{name}{RECORD}"
        try:
            record: dict[str, Any] = {"path": str(path), "file": fingerprint(path), "mapper": mapper}
            record["options"] = options
            before = _earlier_record(out, name, record)
            whole = before.get("missing_tiles") == 0 and all((out / f"{name}{suffix}").exists() for suffix in OUTPUTS)
            if whole and all(before[key] == record[key] for key in ("file", "mapper", "options")):
                log.info("%s: already mapped by this model.", name)
                record = before | record
            else:
                _refuse_edited(out, name, before)
                grid = Grid.over(Slide(path, options["mpp"]), model.tile_size, model.mpp, options["stride"])
                write_json(record_path, record)  # claims the names, and says that they are not yet whole
                record |= map_slide(model, grid, out, name, options["turns"], options["adapt"])
                record["outputs"] = {suffix: fingerprint(out / f"{name}{suffix}") for suffix in OUTPUTS}
            write_json(record_path, record)
            if record["missing_tiles"]:
                problems.append(f"{path} is damaged at {record['missing_tiles']} tile(s), which are marked missing.")
                log.warning(problems[-1])
        except Refusal as refusal:
            log.warning("%s: not mapped. %s", name, refusal)
            failed[name] = {"path": str(path), "problem": str(refusal)}
            problems.append(str(refusal))
    done = {name: each for name, each in _records(out).items() if each["mapper"] == mapper and "areas" in each}
    _write_areas(out / "areas.csv", model.classes, failed | {k: v for k, v in done.items() if k not in failed})
    return problems


def _earlier_record(out: Path, name: str, record: dict[str, Any]) -> dict[str, Any]:
    """Refuses to write over a user's own file, such as their annotations, or over another slide's map."""
    if not (out / f"{name}{RECORD}").exists():
        if clash := next((path for suffix in OUTPUTS if (path := out / f"{name}{suffix}").exists()), None):
            raise Refusal(f"{clash} exists and is not a map of jaxkd's. Choose another --out.")
        return {}
    before = read_json(out / f"{name}{RECORD}")
    refuse_another_slide(out, name, before, record)
    return before


def _refuse_edited(out: Path, name: str, before: dict[str, Any]) -> None:
    for suffix, written in before.get("outputs", {}).items():
        if (path := out / f"{name}{suffix}").exists() and fingerprint(path) != written:
            raise Refusal(f"{path} has been edited since jaxkd wrote it. Move it, or choose another --out.")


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
    rows = ([name, each["path"], *figures(each), each.get("problem", "")] for name, each in sorted(records.items()))
    write_table(target, header, rows)
