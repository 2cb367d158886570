"""What this machine has, found without importing JAX, which takes a second."""

import functools
import importlib.util
import os
import platform
from pathlib import Path


def has_accelerator() -> bool:
    """JAX reaches a GPU or TPU only through a plug-in, so where none is installed it need not be asked."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))):
        return False
    import jax

    return jax.default_backend() != "cpu"


@functools.cache
def processor() -> str:
    """Names this kind of CPU, with its instruction sets where the system tells them."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else [f"flags {platform.node()}"]
    kind = sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))})
    return " ".join([platform.machine(), *kind])
