"""What is done to a tile before a network sees it, as a model stores it."""

import dataclasses

from jaxkd.images.resize import Size


@dataclasses.dataclass(frozen=True)
class Stain:
    """Gives tiles the colours of one target image: see `jaxkd.images.stain`."""

    method: str
    target: list[list[float]]


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """A tile is brought to `working_size` as uint8, stain-normalised, then resized to `input_size`."""

    working_size: Size
    input_size: Size
    stain: Stain | None = None
