"""Bilateral distillation on BACH: a pretrained ResNeXt-50 and MobileNetV2 take turns as teacher."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "bilateral"
    config.model.update(name="mobilenet_v2", input_size=384, dropout=0.2)
    config.teacher.update(name="resnext50_32x4d", input_size=384, step_share=0.5, rate_share=0.2)
    config.teacher.update(fixed_statistics=True, frozen_stages=0)  # batches of 8 upset its statistics
    config.data.update(public="bach", test_share=0.3, stain="vahadane")
    config.views.update(rotation=25, zoom=0.15, intensity=0.05)
    config.train.update(
        steps=450,
        batch_size=8,
        optimizer="adamw",
        learning_rate=5e-4,
        head_start="probe",
        frozen_stages=1,
        weight_decay=0.05,
        schedule="cosine",
        warmup=0.1,
    )
    config.loss.update(alpha=0.3, reverse_alpha=0.5, temperature=2)
    config.sweep.update(methods="finetune,teacher_alone,kd,reverse_kd,bilateral", seeds=(1, 2, 3), published="bach")
    return config
