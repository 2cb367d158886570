"""The one training loop: runs a phase's steps, and logs, saves and resumes them."""

import contextlib
import dataclasses
import logging
import signal
import time
from pathlib import Path

import jax
import numpy as np

from jaxkd import devices, hosts
from jaxkd.classifier import Classifier
from jaxkd.data.batches import training_batches
from jaxkd.data.dataset import Dataset
from jaxkd.errors import Refusal
from jaxkd.fewshot.features import probabilities_of
from jaxkd.training import signals
from jaxkd.training.checkpoints import Checkpoints
from jaxkd.training.logs import PhaseLog
from jaxkd.training.phases import Phase
from jaxkd.training.progress import Progress
from jaxkd.training.step import Recipe, State, compiled_step, initial_state, settings_at

log = logging.getLogger(__name__)
_ASK_EVERY = 20


def run_steps(
    phase: Phase, student: Classifier, teacher: Classifier | None, dataset: Dataset, workdir: Path
) -> Classifier:
    """`student` after the phase. The optimiser and its schedule start afresh."""
    config, train = phase.config, phase.config.train
    parts, targets = _lesson(phase, teacher, dataset)
    tiles_per_class = dataset.counts["train"] / len(dataset.classes)
    watching = None if phase.method.memorised else teacher  # the teacher that runs inside the step
    recipe = Recipe.of(config, phase.method, student, watching)
    key = jax.random.fold_in(jax.random.key(config.seed), phase.number)
    frozen = watching.variables if watching else None
    state = initial_state(recipe, student.variables, frozen, key)
    checkpoints = Checkpoints(workdir / "checkpoints" / f"phase{phase.number}")
    if start := checkpoints.latest():
        log.info("Resuming at step %d.", start)
        state = checkpoints.restore(state)
    steps, mesh = range(start, train.steps), devices.training_mesh(train.batch_size)
    if mesh.size < jax.device_count():
        log.warning("A batch of %d divides among %d of the devices, so the rest are idle.", train.batch_size, mesh.size)
    state, frozen, key_data = devices.replicated((state, frozen, np.asarray(jax.random.key_data(key))), mesh)
    key = jax.random.wrap_key_data(key_data)
    batches = training_batches(dataset.store, parts, (config.seed, phase.number), steps, mesh)
    window: list[dict[str, jax.Array]] = []  # the measurements since the last line of the log
    shown: dict[str, float] = {}

    def diverged(done: int) -> Refusal:
        saved = checkpoints.latest()
        kept = f"The checkpoint of step {saved} is kept. " if saved else ""
        return Refusal(
            f"The loss or the weights became NaN or infinite by step {done}. {kept}Lower train.learning_rate or "
            "set train.clip_norm, in a new workdir."
        )

    with (
        contextlib.closing(PhaseLog(workdir, phase.number, start))
        if hosts.is_first()
        else contextlib.nullcontext() as metrics,
        contextlib.closing(Progress(phase.title, start, train.steps)) as progress,
        signals.deferred() as received,
    ):
        for step, (batch_rows, tiles) in zip(steps, batches, strict=True):
            settings = settings_at(config, step, tiles_per_class)
            labels, done = targets[batch_rows], step + 1
            state, measured = compiled_step(recipe, tiles.shape, mesh)(
                state, frozen, tiles, labels, key, step, settings
            )
            # Waiting for the step before keeps an accelerator busy, and the host near enough to stop soon.
            jax.block_until_ready(window[-1:])
            window.append(measured)
            # Hosts must stop at one step, and asking each other stalls them, so they do it seldom.
            stop = (jax.process_count() == 1 or done % _ASK_EVERY == 0) and hosts.anywhere(received)
            saving = done % train.checkpoint_every == 0 or done == train.steps or stop
            if done % train.log_every == 0 or done == 1 or saving:
                shown = jax.tree.map(lambda *each: float(np.mean(each)), *jax.device_get(window))
                window.clear()
                if not np.isfinite(list(shown.values())).all():
                    raise diverged(done)
                if saving and not stop and len(dataset.rows("validation")):
                    shown["validation_accuracy"] = _validate(_with_state(student, state), dataset)
                if metrics:
                    metrics.write(
                        done, shown | {"learning_rate": float(settings["learning_rate"]), "time": time.time()}
                    )
            if saving:
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
                    raise diverged(done)
                checkpoints.save(done, state)
                if stop:
                    raise signals.Interrupted(
                        f"Saved at step {done}. Run the same command to go on.", [*received, signal.SIGTERM][0]
                    )
            progress.show(done, shown)
    rows = np.concatenate([each for each, _ in parts])
    seen = student.learnt_from.union(dataset.store.digests[rows].tolist(), teacher.learnt_from if teacher else ())
    groups = student.learnt_groups.union(teacher.learnt_groups if teacher else ())
    return dataclasses.replace(_with_state(student, state), learnt_from=seen, learnt_groups=groups, known=None)


def _lesson(
    phase: Phase, teacher: Classifier | None, dataset: Dataset
) -> tuple[list[tuple[np.ndarray, int]], np.ndarray]:
    """The rows that a batch is drawn from, with how many of each; and every row's target."""
    train, labelled, pool = phase.config.train, dataset.rows("train"), dataset.rows("unlabelled")
    if not (phase.method.memorised and teacher):
        return [(labelled, train.batch_size)], dataset.targets
    from_pool = round(train.unlabelled_share * train.batch_size) if len(pool) else 0
    parts = [(rows, size) for rows, size in ((labelled, train.batch_size - from_pool), (pool, from_pool)) if size]
    targets = np.zeros((len(dataset.sides), len(dataset.classes)), np.float32)
    for rows, _ in parts:
        targets[rows] = probabilities_of(teacher, dataset.store, rows)
    return parts, targets


def _with_state(student: Classifier, state: State) -> Classifier:
    variables = jax.tree.map(np.array, {"params": state.params["network"], "batch_stats": state.stats})
    return dataclasses.replace(student, variables=variables)


def _validate(model: Classifier, dataset: Dataset) -> float:
    rows = dataset.rows("validation")
    predicted = probabilities_of(model, dataset.store, rows).argmax(1)
    return float(np.mean(predicted == dataset.targets[rows]))
