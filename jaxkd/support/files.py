"""Reading text, and writing that a crash cannot leave half done."""

import contextlib
import json
import os
import shutil
import threading
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxkd.support.errors import Refusal


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """A path to write a file or a new folder at, which becomes `target` only if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name.lstrip('.')[:150]}.partial{os.getpid()}-{threading.get_ident():x}")
    _remove(draft)
    try:
        yield draft
        draft.replace(target)
    finally:
        _remove(draft)


def make_lasting(*paths: Path) -> None:
    """Waits until these files, and their names, would outlive a loss of power."""
    for path in (*paths, *{path.parent for path in paths if os.name == "posix"}):
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape", newline="")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel, 'CSV UTF-8').") from None


def write_json(target: Path, content: Any) -> None:
    write_text(target, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise Refusal(f"{path} is not valid JSON ({error}). Mend it, or restore it from a copy.") from None


def canonical(name: str) -> str:
    """One spelling for names from Windows (backslashes) and macOS (decomposed accents)."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def to_disk(name: str) -> str:
    """Files are named in UTF-8 whatever the locale, which may have no way to spell the name."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def from_disk(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape")
