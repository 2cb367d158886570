"""An experiment as a list of phases: who learns, how, and from whom. Below this, nothing sees the config."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxkd.config.loading import for_phase
from jaxkd.data.label_tables import Columns
from jaxkd.data.spec import DataSpec
from jaxkd.fewshot.settings import TextureSettings
from jaxkd.images.views import Views
from jaxkd.methods.registry import BILATERAL, METHODS
from jaxkd.models import registry
from jaxkd.support.errors import Refusal, choose
from jaxkd.training.lesson import Lesson, Schedule

log = logging.getLogger(__name__)

# The two roles are named for their config sections. `model` is the one delivered; either may teach the other.
MODEL, TEACHER = "model", "teacher"


@dataclasses.dataclass(frozen=True)
class GradientPhase:
    number: int  # 0 is the teacher's own training
    learner: str
    method_name: str
    lesson: Lesson

    @property
    def taught_by(self) -> str | None:
        return {MODEL: TEACHER, TEACHER: MODEL}[self.learner] if self.lesson.method.taught else None

    @property
    def steps(self) -> int:
        return self.lesson.schedule.steps

    @property
    def pool_size(self) -> int:
        return self.lesson.method.unlabelled * self.steps * self.lesson.schedule.batch_size


@dataclasses.dataclass(frozen=True)
class ClosedFormPhase:
    number: int
    learner: str
    settings: TextureSettings

    method_name, taught_by, steps = "closed_form", None, 0

    @property
    def pool_size(self) -> int:
        return self.settings.landmarks


Phase = GradientPhase | ClosedFormPhase


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """How a role's model starts: as an architecture, or from a `saved` folder."""

    name: str
    weights: str
    input_size: int
    dropout: float
    seed: int
    saved: Path | None


@dataclasses.dataclass(frozen=True)
class Plan:
    phases: list[Phase]
    models: dict[str, ModelSpec]  # by role
    data: DataSpec
    texture: TextureSettings
    stain: str
    stain_target: str
    dtype: str
    target: float | None  # the validation accuracy at which to stop

    @property
    def lessons(self) -> list[Lesson]:
        return [phase.lesson for phase in self.phases if isinstance(phase, GradientPhase)]

    @property
    def pool_size(self) -> int:
        """The most unlabelled tiles that any phase could use."""
        return max(phase.pool_size for phase in self.phases)


def plan(config: ConfigDict) -> Plan:
    choose(dict.fromkeys([*METHODS, BILATERAL]), config.method, "method")
    texture = TextureSettings(**config.texture, seed=config.seed)
    phases = _phases(config, texture)
    roles = sorted({role for phase in phases for role in (phase.learner, phase.taught_by) if role})
    models = {role: _model_spec(config, role) for role in roles}
    stain, target = (config.data.stain, config.data.stain_target), config.bilateral.target
    made = Plan(phases, models, _data_spec(config), texture, *stain, config.train.dtype, target)
    if config.data.unlabelled and not made.pool_size:
        raise Refusal(
            f"The method {config.method} cannot use data.unlabelled. Use fewshot or kdctcnet_plus, or leave it empty."
        )
    if stray := sorted(set(config.phases) - {str(each.number) for each in phases}):
        numbers = f"{phases[0].number} to {phases[-1].number}"
        raise Refusal(f"phases.{stray[0]} is set, but there is no phase {stray[0]}. This run has {numbers}.")
    return made


def is_solved(architecture: str) -> bool:
    return registry.build(architecture, 2).solved


def teachers_schedule(config: ConfigDict) -> dict[str, Any]:
    """The keys of `train` that differ where the teacher is the one that learns."""
    train, teacher = config.train, config.teacher
    scaled = {
        "steps": max(1, round(train.steps * teacher.step_share)),
        "learning_rate": train.learning_rate * teacher.rate_share,
    }
    own = {key: teacher[key] for key in ("fixed_statistics", "frozen_stages")}
    return scaled | {key: value for key, value in own.items() if value is not None}


def _phases(config: ConfigDict, texture: TextureSettings) -> list[Phase]:
    def phase(number: int, learner: str, method: str, **implied: Any) -> Phase:
        if not _saved(config, learner) and is_solved(config[learner].name):
            if method not in ("finetune", "fewshot"):
                raise Refusal(
                    f"A texture model is solved for, and cannot learn by {config.method}. Set method=fewshot."
                )
            return ClosedFormPhase(number, learner, texture)
        if learner == TEACHER:
            implied = teachers_schedule(config) | implied
        own = for_phase(config, number, **implied)
        if config[learner].weights == "random" and not _saved(config, learner):  # there is nothing worth keeping
            own.train.update(frozen_stages=0, fixed_statistics=False)
        lesson = Lesson(
            number, METHODS[method], Schedule(**own.train), own.loss.to_dict(), Views(**own.views), own.seed
        )
        return GradientPhase(number, learner, method, lesson)

    def turn(number: int) -> Phase:
        if number % 2:
            return phase(number, MODEL, config.bilateral.method)
        steps = max(1, round(teachers_schedule(config)["steps"] * config.bilateral.reverse_share))
        return phase(number, TEACHER, "kd", steps=steps, alpha=for_phase(config, number).loss.reverse_alpha)

    taking_turns = config.method == BILATERAL
    first = turn(1) if taking_turns else phase(1, MODEL, config.method)
    if first.taught_by and not config.teacher.name:
        raise Refusal(f"The method {config.method} needs a teacher. Set teacher.name to an architecture or a model.")
    if config.teacher.name not in ("", config.model.name) and not first.taught_by:
        log.warning("The method %s has no teacher, so teacher.name is not used.", config.method)
    if config.bilateral.target is not None and not taking_turns:
        raise Refusal(f"bilateral.target means nothing to the method {config.method}. Set it to None.")
    before = [phase(0, TEACHER, "finetune")] if first.taught_by and not _saved(config, TEACHER) else []
    return [*before, first, *(map(turn, range(2, config.bilateral.phases + 1)) if taking_turns else ())]


def _saved(config: ConfigDict, role: str) -> Path | None:
    name = config[role].name
    if role == MODEL or name in registry.ARCHITECTURES:
        return None
    if not Path(name).expanduser().exists() and "/" not in name:
        choose(registry.ARCHITECTURES, name, "model folder or architecture (teacher.name)")
    return Path(name).expanduser()


def _model_spec(config: ConfigDict, role: str) -> ModelSpec:
    own, seed = config[role], 2 * config.seed + (role == TEACHER)
    size = own.input_size or config.model.input_size
    return ModelSpec(own.name, own.weights, size, config.model.dropout, seed, _saved(config, role))


def _data_spec(config: ConfigDict) -> DataSpec:
    data = config.data.to_dict()
    data["columns"] = Columns(*(data[f"{role}_column"] for role in ("path", "label", "split")))
    data["seed"], data["split_seed"] = config.seed, config.seed if data["split_seed"] is None else data["split_seed"]
    return DataSpec(**{field.name: data[field.name] for field in dataclasses.fields(DataSpec)})
