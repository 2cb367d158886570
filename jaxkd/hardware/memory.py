"""Keeps a CPU step's workspace in memory between steps, on systems with glibc.

XLA allocates gigabytes at every step and frees them after it. Handed back to the system, they fault in again
page by page, which makes the step a quarter slower. Huge pages save up to a fifth more.
"""

import contextlib
import ctypes
import mmap
import platform
import threading
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MADV_HUGEPAGE = 14
_FOR_PREDICTION = 1 << 30  # of addresses, which take no memory until they are used
_ALIGNMENT_SLACK = 96  # what an aligned allocation asks for beyond its size
_FILLER_SIZES, _HEADER = [1 << bits for bits in range(21, 11, -1)], 16
_LARGEST_GAP, _MOST_FILLED = 1 << 23, 1 << 30
_fillers: list[range] = []
_keeping, _one_at_a_time = False, threading.Lock()
_libc = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
if _libc:
    _libc.malloc.argtypes, _libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    _libc.free.argtypes = [ctypes.c_void_p]


def keep_freed_memory() -> None:
    global _keeping
    if _libc:
        _keeping = True
        _libc.mallopt(_M_MMAP_MAX, 0)
        _libc.mallopt(_M_TRIM_THRESHOLD, -1)
        _libc.mallopt(_M_ARENA_MAX, 1)
        _ask_for_huge_pages(_FOR_PREDICTION)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Compiling leaves thousands of gaps in the heap, which every later allocation would search through.

    That makes a small network's step up to 70% slower. So the gaps are taken up, until the next compilation.
    """
    with _one_at_a_time:
        while _libc and _fillers:
            for place in _fillers.pop():
                _libc.free(place)
        yield
        if _libc and _keeping:
            _libc.malloc_trim(0)  # so that the gaps' pages, which stay untouched, take no memory
            for size in _FILLER_SIZES:
                _fill_gaps(_libc, size)


def _fill_gaps(libc: ctypes.CDLL, size: int) -> None:
    """The smallest gap that fits is used first, so a long unbroken run of blocks means that no small one is left."""
    run = range(0)
    for _ in range(_MOST_FILLED // size):
        if run.stop - run.start >= _LARGEST_GAP or not (place := libc.malloc(size)):
            break
        if place != run.stop:
            _fillers.append(run)
        run = range(run.start if place == run.stop else place, place + size + _HEADER, size + _HEADER)
    for place in run:
        libc.free(place)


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
    place = libc.malloc(size + _ALIGNMENT_SLACK)
    yield place or 0
    libc.free(place)
