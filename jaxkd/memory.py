"""Keeps a CPU step's workspace in memory between steps, on systems with glibc.

XLA allocates gigabytes at every step and frees them after it. Handed back to the system, they fault in again
page by page, which makes the step a quarter slower.
"""

import ctypes
import mmap
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_ALIGNMENT_SLACK = 96  # what an aligned allocation asks for beyond its size
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    if _libc:
        _libc.mallopt(_M_MMAP_MAX, 0)
        _libc.mallopt(_M_TRIM_THRESHOLD, -1)
        _libc.mallopt(_M_ARENA_MAX, 1)


def make_room(size: int) -> None:
    """Call before a step with a workspace of `size` bytes.

    Now and then the last workspace's place is a few bytes too small for the next, which then goes to fresh
    pages. Giving back the free ones first keeps the process from growing to two workspaces, or three.
    """
    if not _libc or size < 1 << 26:
        return
    _libc.malloc.restype = ctypes.c_void_p
    if place := _libc.malloc(ctypes.c_size_t(size + _ALIGNMENT_SLACK)):
        resident, middle = ctypes.c_ubyte(), (place + size // 2) & -mmap.PAGESIZE
        _libc.mincore(ctypes.c_void_p(middle), ctypes.c_size_t(1), ctypes.byref(resident))
        _libc.free(ctypes.c_void_p(place))
        if not resident.value & 1:
            _libc.malloc_trim(0)
