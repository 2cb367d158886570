"""KD-CTCNet on Kather-2016: 5,000 colorectal tiles of eight classes, halved as in the paper."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data.public = "kather16"
    config.data.split_seed = 0  # one test half, whichever training tiles `seed` draws
    config.sweep.update(
        methods="finetune,sampling,sam,kdctcnet",
        fractions=(0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 1.0),
        seeds=(1, 2, 3),
        published="kather16",
    )
    return config
