"""The one guard of users' files: an output replaces only what jaxkd wrote, and nobody has changed since.

Beside each output lies a hidden record of its digest.
"""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxkd.support.errors import Refusal
from jaxkd.support.files import atomically, read_text, write_text

log = logging.getLogger(__name__)


class Busy(Refusal):
    """Another process holds the folder."""


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True, task: str = "") -> Iterator[None]:
    """Holds an output folder against other commands, or with a `task` against others that have it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / f".lock{task}")
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        if not wait:
            raise Busy(f"Another run is using {folder}. Choose another folder, or wait for it.") from None
        log.info("Waiting for another command that is writing in %s.", folder)
        held = lock.acquire()
    with held:
        yield


def check(*targets: Path) -> None:
    """Call it before long work, so that a refusal comes quickly."""
    for target in filter(Path.exists, targets):
        if not has_record(target):
            raise Refusal(f"{target} exists, and jaxkd has no record of writing it. Move it, or write elsewhere.")
        if is_edited(target):
            raise Refusal(f"{target} has been edited since jaxkd wrote it. Move it, or write elsewhere.")


@contextlib.contextmanager
def output(target: Path) -> Iterator[Path]:
    """A path to write at, which then replaces `target` if the guard allows."""
    with atomically(target) as draft:
        yield draft
        check(target)
        # The record comes first and holds both, so a crash at any point leaves a file that is known.
        write_text(_record_of(target), " ".join(_digest_of(each) for each in (draft, target) if each.exists()))


def adopt(*targets: Path) -> None:
    """Records files that the caller knows to be an earlier release's, which kept no record of them."""
    for target in targets:
        if target.exists() and not has_record(target):
            write_text(_record_of(target), _digest_of(target))


def is_edited(target: Path) -> bool:
    return target.exists() and has_record(target) and _digest_of(target) not in read_text(_record_of(target)).split()


def move(source: Path, target: Path) -> None:
    """With its record, if they are there."""
    for old, new in ((source, target), (_record_of(source), _record_of(target))):
        if old.exists():
            old.rename(new)


def has_record(target: Path) -> bool:
    return _record_of(target).exists()


def _record_of(target: Path) -> Path:
    return target.with_name(f".{target.name}.sha256")


def _digest_of(target: Path) -> str:
    with target.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
