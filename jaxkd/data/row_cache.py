"""A cache on disk of one float32 vector for each tile."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxkd.errors import Refusal
from jaxkd.files import cache_folder


def cached_rows(
    recipe: object, digests: Sequence[str], compute: Callable[[np.ndarray], Iterable[np.ndarray]]
) -> np.ndarray:
    """The vector of each tile. `compute` gets the places of those not yet cached, and yields them in batches.

    `recipe` holds everything but the pixels that the vectors depend on.
    """
    path = cache_folder("tiles") / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]}.sqlite"
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (digest TEXT PRIMARY KEY, vector BLOB)")

            def look_up(digest: str) -> tuple[bytes] | None:
                return cache.execute("SELECT vector FROM vectors WHERE digest = ?", (str(digest),)).fetchone()

            missing = {digest: place for place, digest in enumerate(digests) if not look_up(digest)}
            waiting = iter(missing)
            for batch in compute(np.array(list(missing.values()))) if missing else ():
                vectors = np.asarray(batch, np.float32)
                with cache:
                    pairs = [(str(next(waiting)), vector.tobytes()) for vector in vectors]
                    cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", pairs)
            found = (np.frombuffer(row[0], np.float32) for row in map(look_up, digests) if row)
            first = next(found)
            table = np.empty((len(digests), len(first)), np.float32)
            table[0] = first
            for place, vector in enumerate(found, 1):
                table[place] = vector
            return table
    except sqlite3.DatabaseError as error:
        raise Refusal(f"The cache {path} cannot be used ({error}). Delete it, or set JAXKD_CACHE.") from None
