"""Bilateral distillation on BACH with a stronger partner than the paper's: DINOv2 and MobileNetV2 take turns."""

from ml_collections import ConfigDict

from jaxkd.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bach")
    config.teacher.update(name="dinov2_small", input_size=336, step_share=0.5, rate_share=0.06, frozen_stages=2)
    config.train.update(steps=200, learning_rate=5e-4, head_start="probe", head_boost=1, frozen_stages=1)
    config.loss.alpha = 0.5
    config.sweep.update(methods="longer,bilateral", published="")
    return config
