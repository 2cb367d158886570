"""The peers' side of each case: timm, channels-last, with its data on the device."""

import ctypes
import math
import platform
import warnings
from collections.abc import Callable

import numpy as np
import timm
import torch
from sklearn.decomposition import DictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from torch.nn import functional

from benchmarks.cases import stained_image
from tests.reference.cases import TIMM_NAMES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
if platform.libc_ver()[0] == "glibc":  # PyTorch too gains from an allocator that keeps freed memory
    for setting in ((-4, 0), (-1, -1), (-8, 1)):
        ctypes.CDLL(None).mallopt(*setting)


def _model(name: str, classes: int) -> torch.nn.Module:
    model = timm.create_model(TIMM_NAMES[name], pretrained=True, num_classes=classes)
    return model.to(DEVICE, memory_format=torch.channels_last)


def _images(batch: int, height: int, width: int) -> torch.Tensor:
    return torch.randn(batch, 3, height, width).to(DEVICE, memory_format=torch.channels_last)


def kdctcnet(name: str, batch: int, size: int) -> Callable[[], object]:
    model, labels = _model(name, 8), torch.arange(batch, device=DEVICE) % 8
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True, fused=True)
    whole, crops = _images(batch, size, size), _images(batch, size // 2, size // 2)

    def run() -> float:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            logits = model(whole)
            distill = functional.cross_entropy(model(crops), logits.argmax(1))
            loss = (functional.cross_entropy(logits, labels) + 0.1 * distill) / 2
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        return loss.item()

    return run


def vahadane(height: int, width: int) -> Callable[[], object]:
    """scikit-learn learns from as few pixels as we do, for only 3 rounds to our 60; NumPy recolours."""

    def stains_of(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step = max(1, math.isqrt(image.shape[0] * image.shape[1] // 4096))
        sample = density[image[::step, ::step]].reshape(-1, 3)
        sample = sample[sample.max(1) > 0.2]
        positive = {"positive_code": True, "positive_dict": True}
        learner = DictionaryLearning(2, alpha=0.02, max_iter=3, fit_algorithm="cd", random_state=0, **positive)
        stains = learner.fit(sample).components_
        stains = stains[np.argsort(-stains[:, 0])]
        return stains, np.percentile(sample @ np.linalg.pinv(stains), 99, axis=0)

    def run() -> np.ndarray:
        stains, strongest = stains_of(image)
        change = np.linalg.pinv(stains) * (target_strongest / strongest) @ target
        return np.minimum(255 * np.exp(density[image].reshape(-1, 3) @ -change), 255).astype(np.uint8)

    warnings.simplefilter("ignore", ConvergenceWarning)
    density = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / 255)
    image = stained_image(height, width)
    target, target_strongest = stains_of(image[:96, :96])
    return run
