"""Bilateral distillation on BACH: a pretrained ResNeXt-50 and MobileNetV2 take turns as teacher."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "bilateral"
    config.model.update(name="mobilenet_v2", input_size=384, dropout=0.2)
    config.teacher.update(name="resnext50_32x4d", input_size=256, step_share=1 / 3)
    config.data.update(public="bach", test_share=0.3, stain="vahadane")
    config.views.update(rotation=25, zoom=0.15, intensity=0.05)
    config.train.update(
        steps=450,
        batch_size=8,
        optimizer="adamw",
        learning_rate=7e-4,
        head_boost=10,  # the ResNeXt's features are faint, and its head would need hundreds of steps to start
        weight_decay=0.05,
        schedule="cosine",
        warmup=0.1,
    )
    config.loss.update(alpha=0.3, reverse_alpha=0.5, temperature=2)
    config.sweep.update(methods="finetune,teacher_alone,kd,reverse_kd,bilateral", seeds=(1, 2, 3), published="bach")
    return config
