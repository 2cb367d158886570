"""Process-wide settings that make JAX quicker. Only training applies them."""

import functools

import jax

from jaxkd.hardware import memory
from jaxkd.hardware.machine import processor
from jaxkd.support.cache import cache_folder, key_of


@functools.cache
def tune_process() -> None:
    """Call it before JAX first computes; later, it has less effect."""
    memory.keep_freed_memory()
    # So that a CPU step has freed its workspace by the time that it returns.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # Only the first of many hosts writes to the cache, and GPUs that compile would wait for one that need not.
    if getattr(jax.config, "jax_compilation_cache_dir", None) is None and not jax.distributed.is_initialized():
        # On a shared home folder, code that was compiled for another kind of CPU would crash.
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled", key_of(processor()))))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
