"""Few labels and no GPU: a closed-form head on frozen texture features, and optionally a small student of it."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "fewshot"
    config.model.name = config.teacher.name = "texture"
    config.model.input_size = 150  # the usual tile's own
    config.data.update(public="kather16", test_share=0)  # every label trains, and cross-validation scores
    # The rest is for a student, such as --config.model.name=mobilenet_v2.
    config.views.update(quarter_turns=True, restaining=0.25)
    config.train.update(
        steps=800,
        optimizer="adamw",
        learning_rate=1.5e-3,
        head_boost=10,
        weight_decay=0.01,
        schedule="cosine",
        warmup=0.1,
    )
    config.loss.soft_temperature = 3
    return config
