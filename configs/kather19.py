"""KD-CTCNet on NCT-CRC-HE-100K, first cut to 625 tiles of each of its nine classes, as in the paper."""

from ml_collections import ConfigDict

from jaxkd.config import load_config


def get_config() -> ConfigDict:
    config = load_config("kather16")
    config.data.public = "nct_crc_he_100k"
    config.data.per_class = 625
    config.sweep.update(methods="finetune,kdctcnet", published="kather19")
    return config
