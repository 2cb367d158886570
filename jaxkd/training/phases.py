"""An experiment as a list of phases: who learns, how, and from whom."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxkd.config import for_phase
from jaxkd.errors import Refusal, choose
from jaxkd.methods import METHODS
from jaxkd.methods.base import Method
from jaxkd.models import ARCHITECTURES

log = logging.getLogger(__name__)

# The two roles are named for their config sections. `model` is the one delivered; either may teach the other.
MODEL, TEACHER = "model", "teacher"
CLOSED_FORM = "closed_form"


@dataclasses.dataclass(frozen=True)
class Phase:
    number: int  # 0 is the teacher's own training
    learner: str
    method_name: str
    config: ConfigDict  # with this phase's own settings in place

    @property
    def solved(self) -> bool:
        """In closed form, with no steps."""
        return self.method_name == CLOSED_FORM

    @property
    def method(self) -> Method:
        return METHODS["finetune" if self.solved else self.method_name]

    @property
    def how(self) -> str:
        return "in closed form" if self.solved else f"{self.method_name}, {self.config.train.steps} steps"

    @property
    def taught_by(self) -> str | None:
        return {MODEL: TEACHER, TEACHER: MODEL}[self.learner] if self.method.taught else None

    @property
    def title(self) -> str:
        return f"Phase {self.number}"


def saved_teacher(config: ConfigDict) -> Path | None:
    name = config.teacher.name
    if not name or name in ARCHITECTURES:
        return None
    if not Path(name).expanduser().exists() and "/" not in name:
        choose(ARCHITECTURES, name, "model folder or architecture (teacher.name)")
    return Path(name).expanduser()


def pool_size(phases: list[Phase]) -> int:
    """The most unlabelled tiles that any phase could use."""

    def usable(phase: Phase) -> int:
        train = phase.config.train
        return (
            phase.config.texture.landmarks if phase.solved else phase.method.memorised * train.steps * train.batch_size
        )

    return max(map(usable, phases))


def plan(config: ConfigDict) -> list[Phase]:
    choose(dict.fromkeys([*METHODS, "bilateral"]), config.method, "method")

    def phase(number: int, learner: str, method: str, **implied: Any) -> Phase:
        if config[learner].name == "texture":
            if method not in ("finetune", "fewshot"):
                raise Refusal(
                    f"A texture model is solved for, and cannot learn by {config.method}. Set method=fewshot."
                )
            method = CLOSED_FORM
        if learner == TEACHER:
            implied["steps"] = max(1, round(config.train.steps * config.teacher.step_share))
        return Phase(number, learner, method, for_phase(config, number, **implied))

    if config.method == "bilateral":
        phases = [
            phase(number, MODEL, "kd")
            if number % 2
            else phase(number, TEACHER, "kd", alpha=for_phase(config, number).loss.reverse_alpha)
            for number in range(1, config.bilateral.phases + 1)
        ]
        if config.bilateral.target is not None and not config.data.validation_share:
            raise Refusal("bilateral.target is judged on validation tiles. Set data.validation_share, such as 0.2.")
    else:
        phases = [phase(1, MODEL, config.method)]
        if config.bilateral.target is not None:
            raise Refusal(f"bilateral.target means nothing to the method {config.method}. Set it to None.")
        if config.teacher.name not in ("", config.model.name) and not phases[0].taught_by:
            log.warning("The method %s has no teacher, so teacher.name is not used.", config.method)
    if phases[0].taught_by and not config.teacher.name:
        raise Refusal(f"The method {config.method} needs a teacher. Set teacher.name to an architecture or a model.")
    if phases[0].taught_by and not saved_teacher(config):
        phases.insert(0, phase(0, TEACHER, "finetune"))
    if config.data.unlabelled and not pool_size(phases):
        raise Refusal(
            f"The method {config.method} cannot use data.unlabelled. Use --config=fewshot, or leave it empty."
        )
    if stray := sorted(set(config.phases) - {str(each.number) for each in phases}):
        numbers = f"{phases[0].number} to {phases[-1].number}"
        raise Refusal(f"phases.{stray[0]} is set, but there is no phase {stray[0]}. This run has {numbers}.")
    return phases
