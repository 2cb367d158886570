"""Each case names a function that both ours.py and peers.py have, and its arguments."""

from typing import Any

CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{
        f"KD-CTCNet step, {name}, batch {batch}, {size} px": (
            "kdctcnet",
            {"name": name, "batch": batch, "size": size},
        )
        for name, batch, size in (
            ("resnet50", 32, 192),
            ("resnext50_32x4d", 32, 192),
            ("mobilenet_v2", 32, 192),
            ("resnet18", 12, 140),
        )
    },
}
