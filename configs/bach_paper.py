"""Bilateral distillation on BACH with the paper's stated values. docs/methods.md lists each departure."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "bilateral"
    config.model.update(name="mobilenet_v2", input_size=224, dropout=0.5)
    config.teacher.update(name="resnext29_8x64d", weights="random", input_size=32)
    config.data.update(public="bach", test_share=0.3, stain="vahadane")
    config.views.update(rotation=25, zoom=0.2, intensity=0.1)
    config.train.update(
        steps=7000,  # 200 epochs of 280 photos
        batch_size=8,
        learning_rate=0.1,
        nesterov=False,
        weight_decay=5e-4,
        clip_norm=0,
        warmup=35,  # steps: one epoch
        decay_at=(0.3, 0.6, 0.8),
        decay_by=0.2,
        checkpoint_every=500,
    )
    config.loss.reverse_alpha = config.loss.alpha
    config.sweep.update(methods="finetune,teacher_alone,kd,reverse_kd,bilateral", seeds=(1, 2, 3), published="bach")
    return config
