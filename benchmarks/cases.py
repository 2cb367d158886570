"""Each case names a function that both ours.py and peers.py have, and its arguments."""

from typing import Any

import numpy as np

CASES: dict[str, tuple[str, dict[str, Any]]] = {
    f"KD-CTCNet step, {name}, batch {batch}, {size} px": ("kdctcnet", {"name": name, "batch": batch, "size": size})
    for name, batch, size in (
        ("resnet50", 32, 192),
        ("resnext50_32x4d", 32, 192),
        ("mobilenet_v2", 32, 192),
        ("resnet18", 12, 140),
    )
} | {
    f"Vahadane, {width}×{height} px": ("vahadane", {"height": height, "width": width})
    for height, width in ((1536, 2048), (150, 150))
}


def stained_image(height: int, width: int) -> np.ndarray:
    """A mosaic of the demo's textures."""
    from jaxkd.data import synthetic

    square = np.vstack([np.hstack([tile.pixels() for tile in synthetic.tiles()[row::60]]) for row in range(4)])
    return np.pad(square, ((0, height), (0, width), (0, 0)), mode="wrap")[:height, :width].copy()
