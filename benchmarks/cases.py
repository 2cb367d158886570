"""Each case names a function that ours.py and each of its peers' modules have, and its arguments."""

from typing import Any, NamedTuple

NETWORKS = ("resnet18", "resnet50", "resnext50_32x4d", "mobilenet_v2", "mobilenet_v3_small", "dinov2_small")
TIMM_NAMES = {
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "resnext50_32x4d": "resnext50_32x4d.a1h_in1k",
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v3_small": "mobilenetv3_small_100.lamb_in1k",
}
NETWORK_TILES = 128
TUNED, UNTUNED = {"batch": 32, "size": 192}, {"batch": 12, "size": 140}


TORCH = ()  # as a case's peers: PyTorch in each of the device's precisions and modes
SLIDES = {
    "180 tiles at 0.5 µm/px": (2400, 0.5),
    "3,000 tiles at 0.5 µm/px": (9800, 0.5),
    "700 tiles at 0.26 µm/px": (9000, 0.26),
}


class Case(NamedTuple):
    job: str
    arguments: dict[str, Any]
    peers: tuple[str, ...] = TORCH
    rounds: int | None = None  # for a long one, which has no warming up


def _sized(title: str, job: str, **arguments: Any) -> dict[str, Case]:
    return {f"{title}, {each['batch']}×{each['size']} px": Case(job, arguments | each) for each in (TUNED, UNTUNED)}


CASES: dict[str, Case] = {}
for name in NETWORKS:
    CASES |= _sized(f"Step, {name}", "kdctcnet", name=name)
for student, teacher in (("mobilenet_v2", "resnext50_32x4d"), ("resnext50_32x4d", "mobilenet_v2")):
    CASES |= _sized(f"Distil {teacher} to {student}", "distil", student=student, teacher=teacher)
for name in ("resnet50", "mobilenet_v2"):
    for precision in ("float32", "int8"):
        for size in (192, 140):
            runtimes = f"onnxruntime {precision}", f"openvino {precision}"
            CASES[f"Network, {name}, {precision}, {size} px"] = Case(
                "network", {"name": name, "precision": precision, "size": size}, runtimes
            )
    for title, (side, mpp) in SLIDES.items():
        CASES[f"Slide of {title}, {name}"] = Case(
            "slide", {"name": name, "side": side, "mpp": mpp}, rounds=1 if side > 9500 else None
        )
for title, (side, mpp) in SLIDES.items():
    for interface in ("command", "Python"):
        arguments = {"side": side, "mpp": mpp, "interface": interface}
        CASES[f"Default model, {title}, {interface}"] = Case("default_model", arguments, ("previous", "again"), 1)
for height, width in ((1536, 2048), (150, 150)):
    CASES[f"Vahadane, {width}×{height} px"] = Case("vahadane", {"height": height, "width": width}, ("float32",))
for count, size in ((2000, 150), (100, 777)):
    CASES[f"Loading {count} tiles of {size} px"] = Case("loading", {"count": count, "size": size}, ("float32",))
CASES["Command: predict one tile, cold"] = Case("predict_command", {}, ("float32",), 5)
for cache in ("cold", "warm"):
    CASES[f"Command: the demo, {cache}"] = Case("demo_command", {"cache": cache}, ("float32",), 1)
