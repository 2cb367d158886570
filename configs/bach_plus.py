"""Bilateral distillation on BACH past the paper: MobileNetV2 learns DINOv2's features, and teaches it in turn."""

from ml_collections import ConfigDict

from jaxkd.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bach")
    config.teacher.update(name="dinov2_small", input_size=448, frozen_stages=1, step_share=0.5, rate_share=0.06)
    config.bilateral.update(method="hints", reverse_share=1 / 3)
    config.sweep.update(methods="longer,bilateral", published="")
    return config
