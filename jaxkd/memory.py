"""Keeps a CPU step's workspace in memory between steps, on systems with glibc.

XLA allocates gigabytes at every step and frees them after it. Handed back to the system, they fault in again
page by page, which makes the step a quarter slower. Huge pages save up to a fifth more.
"""

import contextlib
import ctypes
import mmap
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MADV_HUGEPAGE = 14
_FOR_PREDICTION = 1 << 30  # of addresses, which take no memory until they are used
_ALIGNMENT_SLACK = 96  # what an aligned allocation asks for beyond its size
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    if _libc:
        _libc.mallopt(_M_MMAP_MAX, 0)
        _libc.mallopt(_M_TRIM_THRESHOLD, -1)
        _libc.mallopt(_M_ARENA_MAX, 1)
        _ask_for_huge_pages(_FOR_PREDICTION)


def make_room(size: int) -> None:
    """Call before a step with a workspace of `size` bytes.

    Now and then the last workspace's place is a few bytes too small for the next, which then goes to fresh
    pages. Giving back the free ones first keeps the process from growing to two workspaces, or three.
    """
    if not _libc or size < 1 << 26:
        return
    resident = ctypes.c_ubyte()
    with _next_place(_libc, size) as place:
        middle = (place + size // 2) & -mmap.PAGESIZE
        _libc.mincore(ctypes.c_void_p(middle), ctypes.c_size_t(1), ctypes.byref(resident))
    if not resident.value & 1:
        _libc.malloc_trim(0)
        _ask_for_huge_pages(size)


def _ask_for_huge_pages(size: int) -> None:
    assert _libc
    with _next_place(_libc, size) as place:
        _libc.madvise(ctypes.c_void_p(place & -mmap.PAGESIZE), ctypes.c_size_t(size if place else 0), _MADV_HUGEPAGE)


@contextlib.contextmanager
def _next_place(libc: ctypes.CDLL, size: int) -> Iterator[int]:
    """Where an allocation of this size would go, or 0."""
    libc.malloc.restype = ctypes.c_void_p
    place = libc.malloc(ctypes.c_size_t(size + _ALIGNMENT_SLACK))
    yield place or 0
    libc.free(ctypes.c_void_p(place))
