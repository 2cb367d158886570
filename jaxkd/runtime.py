"""Process-wide settings that make JAX quicker. Training and the commands apply them; importing does not."""

import ctypes
import functools
import hashlib
import platform
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxkd.files import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def compute_dtype(name: str) -> jnp.dtype:
    """`auto` is bfloat16 on a GPU or TPU, and float32 on a CPU, where bfloat16 is the slower."""
    if name == "auto":
        name = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(name)


@functools.cache
def tune_process() -> None:
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        # XLA asks for its gigabytes of workspace at every step. Handed back, they fault in again page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_ARENA_MAX, 1)
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled", _processor())))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _processor() -> str:
    """Names this kind of CPU: on a shared home folder, code compiled for another kind would crash."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else [f"flags {platform.node()}"]
    kind = sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))})
    return hashlib.sha256(repr((platform.machine(), kind)).encode()).hexdigest()[:16]
