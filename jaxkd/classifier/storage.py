"""The `model/` folder, whose format docs/runs.md gives. It holds data only, and names no code to run."""

import dataclasses
import zlib
from pathlib import Path
from typing import Any

from jaxkd.classifier.engines import Graphs
from jaxkd.classifier.familiarity import Known, NearestKnown
from jaxkd.classifier.model import Classifier
from jaxkd.data.classes import is_ignored
from jaxkd.data.leaks import Seen
from jaxkd.images.preprocessing import Preprocessing, Stain
from jaxkd.support import trees
from jaxkd.support.cache import key_of
from jaxkd.support.errors import Refusal
from jaxkd.support.files import atomically, read_json, write_json, write_text

FORMAT = 3
_HALVES = ("embed", "head")


def save(model: Classifier, folder: Path, card: str = "") -> None:
    if folder.exists():
        raise Refusal(f"{folder} exists already. Save the model somewhere else.")
    graphs = model.own_graphs
    description = {
        "format": FORMAT,
        "architecture": model.architecture,
        "options": model.options,
        "classes": model.classes,
        "colours": model.colours,
        "tile_size": model.tile_size,
        "mpp": model.mpp,
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "glass": model.glass,
        "not_tissue": model.not_tissue,
        "blank_test": model.blank_test,
        "dtype": model.dtype,
        "graphs": graphs and {"precision": graphs.precision, "source": graphs.source, "digest": _digest(graphs)},
        "group_by": model.seen.patterns,
        "learnt_groups": sorted(model.seen.groups),
        "learnt_from": sorted(model.seen.tiles),
    }
    tensors = model.variables | ({"known": model.known._asdict()} if model.known else {})
    with atomically(folder) as draft:
        write_json(draft / "model.json", description)
        trees.write_tensors(draft / "model.safetensors", trees.flatten(tensors, "/"))
        if card:
            write_text(draft / "MODEL_CARD.md", card)
        for half in _HALVES if graphs else ():
            (draft / f"{half}.onnx").write_bytes(getattr(graphs, half))


def load(folder: str | Path, float32: bool = False) -> Classifier:
    """Opens a `model/` folder, or the workdir that holds one. With `float32` it uses neither int8 nor bfloat16."""
    folder = Path(folder).expanduser()
    if (folder / "model" / "model.json").is_file():
        folder /= "model"
    if not (folder / "model.json").is_file() or not (folder / "model.safetensors").is_file():
        raise Refusal(f"{folder} lacks model.json or model.safetensors. Give the model folder of a finished run.")
    stored = read_json(folder / "model.json")
    try:
        if stored["format"] > FORMAT:
            raise Refusal(f"{folder} has format {stored['format']}, from a later jaxkd. Upgrade jaxkd.")
        steps = stored["preprocessing"]
        stain = steps["stain"] and Stain(**steps["stain"])
        variables = trees.unflatten(trees.read_tensors(folder / "model.safetensors"), "/")
        kept = variables.pop("known", None)
        known = kept and (NearestKnown if "reach" in kept else Known)(**kept)
        wanted = stored.get("graphs") and not (float32 and stored["graphs"]["precision"] != "float32")
        return Classifier(
            stored["architecture"],
            stored["options"],
            tuple(stored["classes"]),
            tuple(stored["tile_size"]),
            stored["mpp"],
            Preprocessing(tuple(steps["working_size"]), tuple(steps["input_size"]), stain),
            variables,
            _seen(stored),
            stored.get("glass"),  # earlier formats lack these
            known,
            stored.get("colours", {}),
            "float32" if float32 else stored.get("dtype", "auto"),
            _graphs(folder, stored["graphs"]) if wanted else None,
            tuple(stored.get("not_tissue", filter(is_ignored, stored["classes"]))),
            stored.get("blank_test", "evenness"),
        )
    except (KeyError, TypeError) as error:
        raise Refusal(f"{folder / 'model.json'} is incomplete ({error}). Restore it from a copy.") from None


def _seen(stored: dict[str, Any]) -> Seen:
    patterns = stored.get("group_by", [])  # format 2 has one, or none
    patterns = filter(None, [patterns] if isinstance(patterns, str) else patterns)
    return Seen(frozenset(stored["learnt_from"]), frozenset(stored.get("learnt_groups", ())), tuple(patterns))


def _graphs(folder: Path, told: dict[str, str]) -> Graphs:
    embed, head = (path.read_bytes() if (path := folder / f"{half}.onnx").is_file() else b"" for half in _HALVES)
    if _digest(graphs := Graphs(embed, head, told["precision"], told["source"])) != told["digest"]:
        raise Refusal(f"{folder} has lost embed.onnx or head.onnx, or they are damaged. Copy the whole folder again.")
    return graphs


def _digest(graphs: Graphs) -> str:
    return key_of(zlib.crc32(graphs.embed), zlib.crc32(graphs.head))
