"""Which tiles a run takes, and how it divides them."""

import dataclasses

from jaxkd.data.label_tables import Columns
from jaxkd.support.errors import Refusal

EACH_GROUP = -1  # as `folds`


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """The fields are those of a config's `data` section, which docs/config.md explains."""

    path: str
    public: str
    unlabelled: str
    test_path: str
    train_list: str
    test_list: str
    test_share: float
    validation_share: float
    fraction: float
    per_class: int | None
    train_count: int | None
    folds: int
    fold: int | None
    group_by: str
    mpp: float | None
    resident_gb: float
    columns: Columns
    seed: int
    split_seed: int

    def __post_init__(self) -> None:
        if self.test_path and self.test_list:
            raise Refusal("data.test_path and data.test_list both name the test tiles. Set one of them.")
        if self.folds and (self.test_path or self.test_list or self.train_list):
            raise Refusal(
                "data.folds tests on every tile in turn. Leave data.test_path and the lists empty, or set it to 0."
            )
