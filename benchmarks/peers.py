"""The peers' side of each case: timm, channels-last, with its data on the device."""

import ctypes
import platform
from collections.abc import Callable

import timm
import torch
from torch.nn import functional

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
