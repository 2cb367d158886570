"""What a closed-form phase is told."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class TextureSettings:
    """The fields are those of a config's `texture` section, which docs/config.md explains."""

    backbones: str
    last_blocks: int
    first_stage: str
    standardised: bool
    copies: int
    landmarks: int
    folds: int
    slide_effect: float
    restaining: tuple[float, ...]
    whitening: float
    checks_int8: bool
    seed: int = 0

    @property
    def sources(self) -> list[str]:
        return [each.strip() for each in self.backbones.split(",")]
