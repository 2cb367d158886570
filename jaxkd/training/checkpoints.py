"""A phase's latest state on disk, through orbax."""

import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxkd.hardware import hosts
from jaxkd.support.errors import Refusal
from jaxkd.training.step import State


class Checkpoints:
    """A checkpoint is a folder named for the steps done. The last one goes only once the next is whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()  # orbax takes no other kind

    def latest(self) -> int:
        return max((int(path.name) for path in self.folder.glob("*") if path.name.isdecimal()), default=0)

    def save(self, done: int, state: State) -> None:
        hosts.on_first(self._write, done, state)

    def _write(self, done: int, state: State) -> None:
        # As host arrays, which carry no devices with them.
        arrays = _by_name(jax.tree.map(np.asarray, state))
        try:
            self._keep_only(self.latest())
            self.folder.mkdir(parents=True, exist_ok=True)
            with _alone() as writer:
                writer.save(self.folder / str(done), arrays)
        except (OSError, ValueError) as error:  # tensorstore reports a full disk as a ValueError
            self._keep_only(self.latest())
            full = any(words in str(error) for words in ("No space left", "ENOSPC", "quota"))
            cause = "the disk is full" if full else " ".join(str(error).split())[:200]
            raise Refusal(
                f"Cannot write a checkpoint in {self.folder}: {cause}. Make room, and run again to go on from "
                f"step {self.latest()}."
            ) from None
        self._keep_only(done)

    def restore(self, like: State) -> State:
        """As host arrays, whichever devices wrote it."""
        path = self.folder / str(self.latest())
        try:
            with _alone() as reader:
                arrays = reader.restore(path, args=ocp.args.StandardRestore(_by_name(like)))
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise Refusal(f"The checkpoint {path} is damaged ({cause}). Delete it to redo its phase.") from None
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in _by_name(like)])

    def _keep_only(self, done: int) -> None:
        for path in self.folder.glob("*"):
            if path.name != str(done):
                shutil.rmtree(path, ignore_errors=True)


def _alone() -> ocp.Checkpointer:
    """A checkpointer that waits for no other host, since each host has the whole state."""
    own = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    return ocp.Checkpointer(
        ocp.StandardCheckpointHandler(multiprocessing_options=options), multiprocessing_options=options
    )


def _by_name(state: State) -> dict[str, jax.Array]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}
