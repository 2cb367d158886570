"""Many hosts through `jax.distributed`. All of them run the same code on one workdir, and the first writes."""

import itertools
import os
import re
from collections.abc import Callable, Mapping
from typing import ParamSpec

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxkd.support.errors import Refusal

P = ParamSpec("P")
_MOST_SECONDS_TO_JOIN, _MOST_SECONDS_APART = 1800, 24 * 3600
_meetings = itertools.count()


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """What is None is found by JAX, on a TPU pod or under Slurm or MPI."""
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, own_gpus(os.environ), initialization_timeout=_MOST_SECONDS_TO_JOIN
        )
    except ValueError as error:
        raise Refusal(
            f"The other hosts cannot be found ({error}) Give --coordinator, --processes and --process-id."
        ) from None


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's places among the GPUs that it sees: empty for all of them, and None to leave it to JAX.

    JAX takes the one whose place is the task's rank on its node, which is right only with a task for each GPU.
    """
    told = environment.get
    rank = told("OMPI_COMM_WORLD_LOCAL_RANK") or told("SLURM_LOCALID")
    if rank is None or told("JAX_LOCAL_DEVICE_IDS"):
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", told("SLURM_STEP_TASKS_PER_NODE", "1"))  # as 2(x3),1
    by_node = [count for count, nodes in runs for _ in range(int(nodes or 1))]
    tasks = int(told("OMPI_COMM_WORLD_LOCAL_SIZE") or by_node[int(told("SLURM_NODEID", "0"))])
    seen = len(re.findall("[^,]+", told("CUDA_VISIBLE_DEVICES", "")))
    if tasks == 1 or 0 < seen < tasks or told("SLURM_GPUS_PER_TASK", "").rpartition(":")[2] == str(seen):
        return []  # it is alone, or sees only its own
    each = max(1, seen // tasks)
    return list(range(int(rank) * each, (int(rank) + 1) * each))


def is_first() -> bool:
    return jax.process_index() == 0


def anywhere(flag: object) -> bool:
    """Whether it is true on any host. Every host must ask, and each waits here for the others."""
    if jax.process_count() == 1:
        return bool(flag)
    from orbax.checkpoint import multihost  # slow to import

    # CPUs give up on each other after 30 s of setting up a collective, so they meet at the coordinator first.
    multihost.get_barrier_sync_fn()(key=f"jaxkd{next(_meetings)}", timeout_ms=1000 * _MOST_SECONDS_APART)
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
