"""A table of predictions may replace an earlier one, but never one that the user made or edited."""

import hashlib
import re
from pathlib import Path

from jaxkd.errors import Refusal
from jaxkd.files import read_text, write_text


def refuse_users_own(table: Path) -> None:
    if not table.exists():
        return
    with table.open("rb") as file:
        if not re.search(rb"unfamiliar.*problem", file.readline()):
            raise Refusal(f"{table} exists and is not a table of jaxkd's. Choose another --out.")
    if _record_of(table).exists() and read_text(_record_of(table)) != _digest_of(table):
        raise Refusal(f"{table} has been edited since jaxkd wrote it. Move it, or choose another --out.")


def remembered(table: Path) -> Path:
    write_text(_record_of(table), _digest_of(table))
    return table


def _record_of(table: Path) -> Path:
    return table.with_name(f".{table.name}.sha256")


def _digest_of(table: Path) -> str:
    with table.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
