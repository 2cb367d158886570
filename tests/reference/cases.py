"""Seeded inputs that the tests and make_expected.py share. Nothing here imports jaxkd or PyTorch."""

import json
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

EXPECTED = Path(__file__).with_name("expected.npz")
TIMM_NAMES = {
    "resnet18": "resnet18.tv_in1k",
    "resnet34": "resnet34.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "resnet101": "resnet101.tv_in1k",
    "resnext50_32x4d": "resnext50_32x4d.a1h_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3_small": "mobilenetv3_small_100.lamb_in1k",
}
PRETRAINED = ("resnet18", "resnet50", "resnext50_32x4d", "mobilenet_v2", "mobilenet_v3_small")
SEEDED = ("resnet34", "resnet101", "resnext29_8x64d")
SIZES = ((64, 64), (75, 53))
STEPS = {"resnet50": 1, "resnet18": 2, "mobilenet_v2": 1, "resnext50_32x4d": 1}  # and their local crops
# Small networks in the layouts that users' own weights come in, and the foundation models that each is a twin of.
LAYOUTS = {
    "timm_vit": (),
    "timm_layer_scale": ("UNI",),
    "timm_swiglu_registers": ("UNI2-h", "H-optimus-0"),
    "timm_swiglu_placed_registers": ("Virchow2",),
    "hf_dinov2": ("Phikon-v2",),
    "hf_dinov2_swiglu": ("Midnight",),
    "hf_dinov2_swiglu_registers": ("Hibou",),
    "hf_vit": (),
    "hf_resnet": (),
}
CLASSES = 5
LABELS = np.array([0, 1, 2, 3, 4, 0, 1, 2], np.int32)


def random(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def pixels(name, *shape):
    """Blotchy images from 0 to 255, shaped (..., height, width, 3)."""
    *lead, height, width = shape
    coarse = random(name).uniform(30, 225, (*lead, height // 6 + 1, width // 6 + 1, 3))
    blotches = coarse.repeat(6, -3).repeat(6, -2)[..., :height, :width, :]
    return (blotches + random(name).uniform(-30, 30, blotches.shape)).astype(np.float32)


def tensor(name, shape):
    """A plausible weight, in PyTorch's layout."""
    draw = random(name)
    if len(shape) > 1:
        return draw.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
    low, high = (0.6, 1.2) if name.endswith(("weight", "var", "lambda1", "gamma")) else (-0.2, 0.2)
    return draw.uniform(low, high, shape).astype(np.float32)


def write_weights(folder, shapes, config):
    tensors = {name: tensor(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))


def summary(tensors):
    """Each tensor's length, and its part along a random direction, in the order of their names."""
    return np.array(
        [
            [np.linalg.norm(value.astype(float)), np.vdot(value, random(name).standard_normal(value.shape))]
            for name, value in sorted(tensors.items())
        ],
        np.float32,
    )
