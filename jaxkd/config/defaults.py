"""Every config key and its default. docs/config.md says what each one means."""

import re

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

# A phase may override any key of these sections: `phases.2.learning_rate`.
PER_PHASE = ("train", "loss")

# Each of these may name several sources, a line each. Its flag may be given more than once.
SOURCES = ("data.path", "data.unlabelled", "data.test_path")

# By method: the keys that plug-ins have added to `loss`, with their defaults.
REGISTERED_SETTINGS: dict[str, dict[str, float]] = {}

# What a stored config.json means by lacking a key that was added later, where that is not the key's default.
BEFORE_THEY_EXISTED = {
    "texture.last_blocks": 0,
    "texture.whitening": 0,
    "texture.first_stage": "keep",
    "texture.standardised": False,
    "texture.restaining": (0,),
}

# Keys that cannot change a result, so that a run may resume with other values. The tiles are compared by
# their pixels and their side of the split, which lets them move.
FREE_ON_RESUME = re.compile(
    r"data\.(path|public|unlabelled|test_path|train_list|test_list|stain_target|resident_gb)|.*\.(checkpoint|log)_every"
    r"|sweep\..*"
)


def defaults() -> ConfigDict:
    """KD-CTCNet's settings. A config file starts from these and changes what differs."""
    config = ConfigDict(
        {
            "seed": 0,
            "method": "kdctcnet",
            "model": {"name": "resnet50", "weights": "pretrained", "input_size": 192, "dropout": 0.0},
            "teacher": {
                "name": "",
                "weights": "pretrained",
                "input_size": placeholder(int),
                "step_share": 1.0,
                "rate_share": 1.0,
                "fixed_statistics": placeholder(bool),
                "frozen_stages": placeholder(int),
            },
            "data": {
                "path": "",
                "public": "",
                "unlabelled": "",
                "test_path": "",
                "train_list": "",
                "test_list": "",
                "test_share": 0.5,
                "validation_share": 0.0,
                "fraction": 1.0,
                "per_class": placeholder(int),
                "split_seed": placeholder(int),
                "train_count": placeholder(int),
                "folds": 0,
                "fold": placeholder(int),
                "group_by": "",
                "path_column": "",
                "label_column": "",
                "split_column": "",
                "mpp": placeholder(float),
                "stain": "none",
                "stain_target": "",
                "resident_gb": 2.0,
            },
            "views": {
                "flips": True,
                "quarter_turns": False,
                "window": 1.0,
                "rotation": 0.0,
                "zoom": 0.0,
                "intensity": 0.0,
                "restaining": 0.0,
                "local_count": 1,
                "local_size": 96,
                "local_min": 0.1,
                "local_max": 0.5,
            },
            "train": {
                "steps": 1000,
                "batch_size": 32,
                "unlabelled_share": 0.75,
                "dtype": "auto",
                "optimizer": "sgd",
                "learning_rate": 0.01,
                "head_boost": 1.0,
                "head_start": "zero",
                "fixed_statistics": False,
                "frozen_stages": 0,
                "momentum": 0.9,
                "nesterov": True,
                "weight_decay": 0.0,
                "clip_norm": 1.0,
                "schedule": "steps",
                "warmup": 0.0,
                "decay_at": (0.5, 0.75, 0.9, 0.95),
                "decay_by": 0.1,
                "checkpoint_every": 100,
                "log_every": 10,
            },
            "loss": {
                "local_weight": 0.1,
                "focal_gamma": 2.0,
                "focal_up_to": 20,
                "alpha": 0.95,
                "reverse_alpha": 0.6,
                "temperature": 20.0,
                "hint_weight": 4.0,
                "soft_temperature": 1.0,
                "smoothing": 0.1,
                "virtual_confidence": 0.99,
                "hybrid_start": 0.5,
                "attention_weight": 0.01,
            },
            "texture": {
                "backbones": "resnet50",
                "last_blocks": 2,
                "first_stage": "auto",
                "standardised": True,
                "restaining": (10.0, 40.0),
                "whitening": 25.0,
                "copies": 3,
                "landmarks": 3000,
                "folds": 5,
                "slide_effect": 0.1,
                "checks_int8": True,
            },
            "bilateral": {"phases": 3, "method": "kd", "reverse_share": 1.0, "target": placeholder(float)},
            "sweep": {"methods": "", "fractions": (), "seeds": (), "published": ""},
            "phases": {},
        }
    )
    for settings in REGISTERED_SETTINGS.values():
        config.loss.update(settings)
    config.lock()
    config.phases.unlock()
    return config
