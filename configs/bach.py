"""Bilateral distillation on BACH: a pretrained ResNeXt-50 and MobileNetV2 take turns as teacher."""

from ml_collections import ConfigDict

from jaxkd.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "bilateral"
    config.model.update(name="mobilenet_v2", input_size=512, dropout=0.2)
    config.teacher.update(name="resnext50_cut", frozen_stages=2, fixed_statistics=True)
    config.teacher.update(step_share=1 / 3, rate_share=0.6)
    config.data.update(public="bach", test_share=0.3)
    config.views.update(window=0.5, quarter_turns=True, intensity=0.05)
    config.train.update(
        steps=600,
        batch_size=8,
        optimizer="adamw",
        learning_rate=5e-4,
        head_start="probe",
        frozen_stages=1,
        weight_decay=0.05,
        schedule="cosine",
        warmup=0.1,
        checkpoint_every=300,
    )
    config.loss.update(alpha=0.9, reverse_alpha=0.5, temperature=4)
    config.sweep.update(methods="finetune,teacher_alone,kd,reverse_kd,bilateral", seeds=(1, 2, 3), published="bach")
    return config
