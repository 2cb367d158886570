"""Writing that a crash cannot leave half done, and the place for what can be made again."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from jaxkd.errors import Refusal


def cache_folder(*parts: str) -> Path:
    folder = Path(os.environ.get("JAXKD_CACHE") or platformdirs.user_cache_dir("jaxkd"), *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """A path to write a file or a new folder at, which becomes `target` only if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{target.name}")
    _remove(draft)
    try:
        yield draft
        draft.replace(target)
    finally:
        _remove(draft)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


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
