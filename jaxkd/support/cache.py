"""What can be made again, kept on disk: features, masks and graphs. Past its size it drops the oldest."""

import atexit
import contextlib
import functools
import hashlib
import logging
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import platformdirs

from jaxkd.support.errors import Refusal

log = logging.getLogger(__name__)
USUAL_GB = 10
_PAGE = 8192
_one_thread = threading.Lock()


def cache_folder(*parts: str) -> Path:
    """Where the usual place cannot be written, as in a read-only home, it is one that lasts for this process."""
    folder = Path(os.environ.get("JAXKD_CACHE") or platformdirs.user_cache_dir("jaxkd"), *parts)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        (folder := _scratch().joinpath(*parts)).mkdir(parents=True, exist_ok=True)
    return folder


@functools.cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="jaxkd-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def key_of(*recipe: object) -> str:
    """`recipe` holds everything that a value depends on."""
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]


def get(keys: Sequence[str]) -> list[bytes | None]:
    with _opened() as cache:
        rows = [cache.execute("SELECT value FROM kept WHERE key = ?", (key,)).fetchone() for key in keys]
        return [row and row[0] for row in rows]
    return [None] * len(keys)


def put(values: Mapping[str, bytes]) -> None:
    if not values:
        return
    most_pages = _most_bytes() / _PAGE
    with _opened() as cache, cache:
        cache.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", values.items())
        used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        oldest = "DELETE FROM kept WHERE rowid = (SELECT min(rowid) FROM kept)"
        while cache.execute(used).fetchone()[0] > most_pages and cache.execute(oldest).rowcount:
            pass


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    if (value := get([key])[0]) is None:
        put({key: (value := make())})
    return value


def _most_bytes() -> float:
    try:
        return 1e9 * float(os.environ.get("JAXKD_CACHE_GB") or USUAL_GB)
    except ValueError:
        raise Refusal(f"JAXKD_CACHE_GB is {os.environ['JAXKD_CACHE_GB']!r}. Set it to a number.") from None


@contextlib.contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    """A cache that is full, locked or damaged costs time, and never the result: the block is then skipped."""
    with _one_thread:
        cache = _connection(os.environ.get("JAXKD_CACHE"), os.getpid())
        try:
            yield cache
        except sqlite3.Error as error:
            _say_once(str(error))


@functools.lru_cache(maxsize=1)
def _connection(*_place_and_process: object) -> sqlite3.Connection:
    def connect(path: Path | str) -> sqlite3.Connection:
        cache = sqlite3.connect(path, timeout=60, check_same_thread=False)
        cache.execute(f"PRAGMA page_size = {_PAGE}")
        cache.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value BLOB)")
        return cache

    try:
        return connect(cache_folder() / "features.sqlite")
    except sqlite3.Error as error:
        _say_once(str(error))
        return connect(_scratch() / "features.sqlite")


@functools.cache
def _say_once(cause: str) -> None:
    log.warning("The cache in %s cannot be used (%s), so work may be done twice.", cache_folder(), cause)
