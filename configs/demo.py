"""KD-CTCNet in about a minute: a ResNet-18 on synthetic H&E-like textures, so no data set is needed."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data.public = "synthetic"
    config.model.name = "resnet18"
    config.model.input_size = 96
    config.views.local_size = 48
    config.train.steps = 60
    config.train.batch_size = 16
    config.train.log_every = 5
    return config
