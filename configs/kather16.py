"""KD-CTCNet on Kather-2016: 5,000 colorectal tiles of eight classes, halved as in the paper."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data.public = "kather16"
    config.data.split_seed = 0  # one test half, whichever training tiles `seed` draws
    return config
