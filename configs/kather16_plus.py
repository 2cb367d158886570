"""Past the KD-CTCNet paper: a texture model guesses the unlabelled tiles' classes, and a network learns from both."""

from ml_collections import ConfigDict

from jaxkd.config import load_config


def get_config() -> ConfigDict:
    config = load_config("kather16")
    config.method = "kdctcnet_plus"
    config.model.update(name="mobilenet_v2", input_size=150)
    config.teacher.name = "texture"
    config.texture.update(first_stage="keep", restaining=(0.0,))  # for one lab's scans, whose colours do tell
    config.views.update(local_count=3, local_size=75, quarter_turns=True)
    config.loss.local_weight = 0.5
    config.train.update(
        steps=800,
        unlabelled_share=0.85,
        optimizer="adamw",
        learning_rate=1e-3,
        schedule="cosine",
        warmup=0.05,
        head_start="probe",
        frozen_stages=1,
        checkpoint_every=200,
    )
    config.sweep.update(methods="", fractions=(), published="")
    return config
