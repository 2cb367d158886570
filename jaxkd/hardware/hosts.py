"""Many hosts through `jax.distributed`. All of them run the same code on one workdir, and the first writes."""

from collections.abc import Callable
from typing import ParamSpec

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxkd.support.errors import Refusal

P = ParamSpec("P")


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """What is None is found by JAX, on a TPU pod or under Slurm or MPI."""
    try:
        jax.distributed.initialize(coordinator, processes, process_id)
    except ValueError as error:
        raise Refusal(
            f"The other hosts cannot be found ({error}) Give --coordinator, --processes and --process-id."
        ) from None


def is_first() -> bool:
    return jax.process_index() == 0


def anywhere(flag: object) -> bool:
    """Whether it is true on any host. Every host must ask, and each waits here for the others."""
    if jax.process_count() == 1:
        return bool(flag)
    return bool(multihost_utils.process_allgather(np.array(bool(flag))).any())


def on_first(write: Callable[P, object], *arguments: P.args, **keywords: P.kwargs) -> None:
    """The others wait for it to finish, and stop if it fails."""
    failed = is_first()
    try:
        if is_first():
            write(*arguments, **keywords)
        failed = False
    finally:
        failed = anywhere(failed)
    if failed:
        raise Refusal("The first process has stopped. See its message.")
