"""The peers' side of each case: timm, channels-last, with its data on the device."""

import csv
import ctypes
import io
import math
import os
import platform
import subprocess
import sys
import warnings
from collections.abc import Callable

import numpy as np
import openslide
import timm
import torch
import torchvision
from PIL import Image
from sklearn.decomposition import DictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from torch.nn import functional
from torch.utils.data import DataLoader

from benchmarks.cases import TIMM_NAMES
from benchmarks.inputs import slide_file, stained_image, tile_folder

Timed = Callable[[], object]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MODE = os.environ.get("PEER_MODE", "float32")  # or bf16, or compiled, which is bf16 with CUDA graphs
REPEATS = 1 if DEVICE == "cpu" else 50
_LOADER = {"num_workers": os.cpu_count(), "multiprocessing_context": "fork", "pin_memory": DEVICE == "cuda"}
torch.backends.cudnn.benchmark = True
if platform.libc_ver()[0] == "glibc":  # PyTorch too gains from an allocator that keeps freed memory
    for setting in ((-4, 0), (-1, -1), (-8, 1)):
        ctypes.CDLL(None).mallopt(*setting)


def _model(name: str, size: int, **options: object) -> torch.nn.Module:
    if name == "dinov2_small":
        model = timm.create_model(
            "vit_small_patch14_dinov2", num_classes=8, img_size=size, dynamic_img_size=True, **options
        )
    else:
        model = timm.create_model(TIMM_NAMES[name], pretrained=True, num_classes=8, **options)
    return model.to(DEVICE, memory_format=torch.channels_last)


def _images(name: str, batch: int, size: int) -> torch.Tensor:
    size -= size % 14 * (name == "dinov2_small")  # whole patches, as ours takes
    return torch.randn(batch, 3, size, size).to(DEVICE, memory_format=torch.channels_last)


def _in_mode(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    cast = torch.autocast(DEVICE, torch.bfloat16, enabled=MODE != "float32")(function)
    return torch.compile(cast, mode="reduce-overhead" if DEVICE == "cuda" else None) if MODE == "compiled" else cast


def _step(model: torch.nn.Module, loss_of: Callable[[], torch.Tensor]) -> Timed:
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True, fused=True)
    loss_of = _in_mode(loss_of)

    def run() -> None:
        for _ in range(REPEATS):
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            loss = loss_of()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimizer.step()
        loss.item()

    return run


def kdctcnet(name: str, batch: int, size: int) -> Timed:
    model, labels = _model(name, size), torch.arange(batch, device=DEVICE) % 8
    whole, crops = _images(name, batch, size), _images(name, batch, size // 2)

    def loss() -> torch.Tensor:
        logits = model(whole)
        distill = functional.cross_entropy(model(crops), logits.argmax(1))
        return (functional.cross_entropy(logits, labels) + 0.1 * distill) / 2

    return _step(model, loss)


def distil(student: str, teacher: str, batch: int, size: int) -> Timed:
    model, frozen, images = _model(student, size), _model(teacher, size).eval(), _images(student, batch, size)
    labels = torch.arange(batch, device=DEVICE) % 8

    def loss() -> torch.Tensor:
        with torch.no_grad():
            taught = frozen(images)
        logits = model(images)
        softened = (logits / 20).log_softmax(1), (taught / 20).softmax(1)
        return 0.05 * functional.cross_entropy(logits, labels) + 380 * functional.kl_div(
            *softened, reduction="batchmean"
        )

    return _step(model, loss)


def _predictor(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    """On a CPU in batches of 8, which stay in its cache and so are quickest."""
    function, size = _in_mode(function), 8 if DEVICE == "cpu" else 128
    return torch.no_grad()(lambda images: torch.cat([function(part).clone() for part in images.split(size)]).cpu())


def inference(name: str, batch: int, size: int) -> Timed:
    model, images = _model(name, size).eval(), _images(name, 2 * batch * REPEATS, size)
    predict = _predictor(lambda part: model(part).softmax(1))
    return lambda: predict(images)


def loading(count: int, size: int) -> Timed:
    folder = tile_folder(count, size)

    def run() -> torch.Tensor:
        tiles = torchvision.datasets.ImageFolder(folder, torchvision.transforms.PILToTensor())
        return torch.cat([batch for batch, _ in DataLoader(tiles, 16, **_LOADER)])

    return run


class _SlideTiles(torch.utils.data.Dataset):
    def __init__(self, path: os.PathLike, side: int) -> None:
        self.slide, self.side = openslide.OpenSlide(path), side
        cells = self.slide.dimensions[0] // side
        small = self.slide.get_thumbnail((4 * cells, 4 * cells)).convert("HSV").reduce(4)
        self.places = np.argwhere(np.asarray(small)[..., 1] > 10)[:, ::-1] * side

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: int) -> torch.Tensor:
        image = self.slide.read_region(tuple(self.places[number]), 0, (self.side, self.side)).convert("RGB")
        return torchvision.transforms.functional.pil_to_tensor(image.resize((192, 192), Image.Resampling.BILINEAR))


def slide(name: str, side: int, mpp: float) -> Timed:
    """The usual pipeline: a saturation mask, OpenSlide in a DataLoader's workers, and the network."""
    model, path = _model(name, 192).eval(), slide_file(side, mpp)
    predict = _predictor(lambda part: model((part - 114.0) / 58).softmax(1))

    def run() -> None:
        tiles = _SlideTiles(path, round(150 * 0.5 / mpp))
        batches = DataLoader(tiles, 32 if DEVICE == "cpu" else 128, **_LOADER)
        found = [predict(each.to(DEVICE, memory_format=torch.channels_last)) for each in batches]
        csv.writer(io.StringIO()).writerows(np.hstack([tiles.places, torch.cat(found).float()]))

    return run


def _script(code: str) -> Timed:
    return lambda: subprocess.run(
        [sys.executable, "-c", f"import timm, torch\n{code}"], check=True, capture_output=True
    )


def predict_command() -> Timed:
    return _script(f"""model = timm.create_model("resnet50.tv_in1k", pretrained=True).eval().to("{DEVICE}")
with torch.no_grad(): print(model(torch.zeros(1, 3, 192, 192, device="{DEVICE}")).argmax())""")


def demo_command(cache: str) -> Timed:
    """The demo's steps and test predictions on ready-made views, with no tiles, checkpoint or report."""
    return _script(f"""from benchmarks import peers
step = peers.kdctcnet("resnet18", 16, 96)
for _ in range({max(1, 60 // REPEATS)}): step()
peers.inference("resnet18", {max(1, 60 // REPEATS)}, 96)()""")


def vahadane(height: int, width: int) -> Timed:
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
