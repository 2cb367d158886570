"""Generated textures in the colours of H&E. They are synthetic, and say nothing about real tissue."""

import functools
import io

import numpy as np
from PIL import Image

from jaxkd.data.tiles import Tile
from jaxkd.images.restaining import H_AND_E

SIZE = 96
PER_CLASS = 60

# Nucleus size (px) and share of the area, how stretched the fibres are, and the share of clear spaces.
_CLASSES = {
    "synthetic_fat": (1.5, 0.03, 1.0, 0.8),
    "synthetic_lymphocytes": (1.6, 0.35, 1.0, 0.02),
    "synthetic_stroma": (1.8, 0.06, 6.0, 0.08),
    "synthetic_tumour": (3.0, 0.3, 1.5, 0.08),
}


def tiles() -> list[Tile]:
    names = [(label, number, f"{label}/{number:03}.png") for label in _CLASSES for number in range(PER_CLASS)]
    return [Tile(name, name, functools.partial(_png, label, number), label) for label, number, name in names]


def _png(label: str, number: int) -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(texture(label, number)).save(file, "png", compress_level=0)
    file.seek(0)
    return file


def texture(label: str, number: int) -> np.ndarray:
    random = np.random.default_rng([list(_CLASSES).index(label), number])
    nucleus, crowding, stretch, clear = _CLASSES[label] * np.exp(random.normal(0, [0.12, 0.2, 0.2, 0.06]))
    angle = random.uniform(0, np.pi)
    down, across = np.meshgrid(*[2 * np.pi * np.fft.fftfreq(SIZE)] * 2, indexing="ij")
    along, athwart = (np.cos(angle) * across + np.sin(angle) * down, np.cos(angle) * down - np.sin(angle) * across)

    def noise(width: float, stretched: float = 1) -> np.ndarray:
        blur = np.exp(-0.5 * width**2 * ((along * stretched) ** 2 + athwart**2))
        field = np.fft.ifft2(np.fft.fft2(random.normal(size=(SIZE, SIZE))) * blur).real
        return (field - field.mean()) / field.std()

    def above(field: np.ndarray, share: float) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(5 * (field - np.quantile(field, 1 - min(share, 0.95))))

    tissue = 1 - above(np.abs(noise(7)), clear)
    haematoxylin = 0.12 + above(noise(nucleus, stretch**0.5), crowding) * (1.1 + 0.15 * noise(0.6))
    eosin = 0.55 + 0.16 * noise(0.9, stretch)
    density = np.stack([haematoxylin, eosin], -1) * random.uniform(0.7, 1.3, 2) * tissue[..., None] @ H_AND_E
    return np.clip(245 * np.exp(-density) + random.normal(0, 2, density.shape), 0, 255).astype(np.uint8)
