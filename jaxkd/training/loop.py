"""The one training loop: runs a phase's steps, and logs, saves and resumes them."""

import contextlib
import dataclasses
import logging
import signal
import time
from pathlib import Path

import jax
import numpy as np

from jaxkd.classifier.model import Classifier
from jaxkd.data.dataset import Dataset
from jaxkd.data.leaks import Seen
from jaxkd.hardware import devices, hosts
from jaxkd.support.errors import Refusal
from jaxkd.training import probe, signals, statistics
from jaxkd.training.batches import training_batches
from jaxkd.training.checkpoints import Checkpoints
from jaxkd.training.lesson import Lesson
from jaxkd.training.logs import PhaseLog
from jaxkd.training.progress import Progress
from jaxkd.training.step import Recipe, State, compiled_step, initial_state, settings_at
from jaxkd.training.teachers import teaching

log = logging.getLogger(__name__)
_ASK_EVERY = 20


def run_steps(
    lesson: Lesson, student: Classifier, teacher: Classifier | None, dataset: Dataset, workdir: Path
) -> Classifier:
    """`student` after the phase. The optimiser and its schedule start afresh."""
    train, parts = lesson.schedule, _parts(lesson, dataset)
    rows, tiles_per_class = np.concatenate([each for each, _ in parts]), dataset.counts["train"] / len(dataset.classes)
    recipe = Recipe.of(lesson, student, None if lesson.method.memorised else teacher, dataset.store.scale)
    key = jax.random.fold_in(jax.random.key(lesson.seed), lesson.number)
    mesh = devices.training_mesh(train.batch_size)
    if mesh.size < jax.device_count():
        log.warning("A batch of %d divides among %d of the devices, so the rest are idle.", train.batch_size, mesh.size)
    frozen, teach = teaching(recipe, teacher, dataset, rows, mesh)
    checkpoints, seed = Checkpoints(workdir / "checkpoints" / f"phase{lesson.number}"), (lesson.seed, lesson.number)
    stain, start = student.preprocessing.stain, checkpoints.latest()
    uncut = dataclasses.replace(lesson, views=dataclasses.replace(lesson.views, window=1.0))
    whole_recipe = Recipe.of(uncut, student, None, dataset.store.scale)

    def for_whole_tiles(model: Classifier) -> Classifier:
        steps = range(-(-min(len(rows), statistics.TILES) // train.batch_size))
        whole = (tiles for _, tiles in training_batches(dataset.store, stain, parts, seed, steps, mesh))
        return dataclasses.replace(model, variables=statistics.of_whole_tiles(whole_recipe, model.variables, whole))

    def trained(state: State) -> Classifier:
        variables = jax.tree.map(np.array, {"params": state.params["network"], "batch_stats": state.stats})
        model = dataclasses.replace(student, variables=variables, graphs=None)
        return for_whole_tiles(model) if lesson.method.crops or lesson.views.window < 1 else model

    probing = train.head_start == "probe" and not start and probe.has_new_head(student)
    variables = probe.with_probe(for_whole_tiles(student), dataset) if probing else student.variables
    state = initial_state(recipe, variables, frozen, key)
    if start:
        log.info("Resuming at step %d.", start)
        state = checkpoints.restore(state)
    state, frozen, key_data = devices.replicated((state, frozen, np.asarray(jax.random.key_data(key))), mesh)
    key, steps = jax.random.wrap_key_data(key_data), range(start, train.steps)
    batches = training_batches(dataset.store, stain, parts, seed, steps, mesh)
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
        contextlib.closing(PhaseLog(workdir, lesson.number, start))
        if hosts.is_first()
        else contextlib.nullcontext() as metrics,
        contextlib.closing(Progress(f"Phase {lesson.number}", start, train.steps)) as progress,
        signals.deferred() as received,
    ):
        hosts.anywhere(False)  # they may have taken very different times to get here
        for step, (batch_rows, tiles) in zip(steps, batches, strict=True):
            settings = settings_at(lesson, step, tiles_per_class)
            labels, taught, done = dataset.targets[batch_rows], teach(batch_rows, tiles, key, step), step + 1
            state, measured = compiled_step(recipe, tiles.shape, mesh)(
                state, frozen, tiles, labels, taught, key, step, settings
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
                    shown["validation_accuracy"] = _validate(trained(state), dataset)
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
    seen = student.seen | dataset.seen(rows) | (teacher.seen if teacher else Seen())
    return dataclasses.replace(trained(state), seen=seen, known=None)


def _parts(lesson: Lesson, dataset: Dataset) -> list[tuple[np.ndarray, int]]:
    """The rows that a batch is drawn from, with how many of each."""
    train, labelled, pool = lesson.schedule, dataset.rows("train"), dataset.rows("unlabelled")
    from_pool = round(train.unlabelled_share * train.batch_size) if lesson.method.unlabelled and len(pool) else 0
    return [(rows, size) for rows, size in ((labelled, train.batch_size - from_pool), (pool, from_pool)) if size]


def _validate(model: Classifier, dataset: Dataset) -> float:
    verdicts = dataclasses.replace(model, in_jax=True).judge_stored(dataset.store, dataset.rows("validation"))
    return float(np.mean(np.equal(verdicts.names(model.classes), [tile.label for tile in dataset.tiles("validation")])))
