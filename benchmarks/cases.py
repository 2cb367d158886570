"""Each case names a function that both ours.py and peers.py have, its arguments, and the peer's variants."""

from typing import Any, NamedTuple

NETWORKS = ("resnet18", "resnet50", "resnext50_32x4d", "mobilenet_v2", "mobilenet_v3_small", "dinov2_small")
TUNED, UNTUNED = {"batch": 32, "size": 192}, {"batch": 12, "size": 140}


class Case(NamedTuple):
    job: str
    arguments: dict[str, Any]
    precisions: bool = True  # the peer runs in each of the device's precisions and modes
    rounds: int | None = None  # for a whole command, which has no warming up


def _sized(title: str, job: str, **arguments: Any) -> dict[str, Case]:
    return {f"{title}, {each['batch']}×{each['size']} px": Case(job, arguments | each) for each in (TUNED, UNTUNED)}


CASES: dict[str, Case] = {}
for name in NETWORKS:
    CASES |= _sized(f"Step, {name}", "kdctcnet", name=name)
for student, teacher in (("mobilenet_v2", "resnext50_32x4d"), ("resnext50_32x4d", "mobilenet_v2")):
    CASES |= _sized(f"Distil {teacher} to {student}", "distil", student=student, teacher=teacher)
for name in NETWORKS:
    CASES |= _sized(f"Inference, {name}", "inference", name=name)
CASES |= _sized("Texture features", "texture")
for height, width in ((1536, 2048), (150, 150)):
    CASES[f"Vahadane, {width}×{height} px"] = Case("vahadane", {"height": height, "width": width}, False)
for count, size in ((2000, 150), (100, 777)):
    CASES[f"Loading {count} tiles of {size} px"] = Case("loading", {"count": count, "size": size}, False)
for side, mpp in ((2400, 0.5), (9000, 0.26)):
    for name in ("resnet50", "mobilenet_v2"):
        title = f"Slide of {side} px at {mpp} µm/px, mobilenet_v2 against {name}"
        CASES[title] = Case("slide", {"side": side, "mpp": mpp, "peer": name})
for cache in ("cold", "warm"):
    CASES[f"Command: predict one tile, {cache}"] = Case("predict_command", {"cache": cache}, False, 3)
    CASES[f"Command: the demo, {cache}"] = Case("demo_command", {"cache": cache}, False, 1)
    CASES[f"Command: fewshot on 248 labels, {cache}, against 300 steps"] = Case(
        "fewshot_command", {"cache": cache}, False, 1
    )
