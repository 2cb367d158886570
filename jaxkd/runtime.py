"""Process-wide settings that make JAX quicker. Training and the commands apply them; importing does not."""

import functools
import hashlib
import platform
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxkd import memory
from jaxkd.files import cache_folder


def compute_dtype(name: str) -> jnp.dtype:
    """`auto` is bfloat16 on a GPU or TPU, and float32 on a CPU, where bfloat16 is the slower."""
    if name == "auto":
        name = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(name)


@functools.cache
def tune_process() -> None:
    """Call it before JAX first computes; later, it has less effect."""
    memory.keep_freed_memory()
    # So that a CPU step has freed its workspace by the time that it returns.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled", _processor())))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _processor() -> str:
    """Names this kind of CPU: on a shared home folder, code compiled for another kind would crash."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else [f"flags {platform.node()}"]
    kind = sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))})
    return hashlib.sha256(repr((platform.machine(), kind)).encode()).hexdigest()[:16]
