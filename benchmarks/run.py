"""Times jaxkd and its peers in turn, each in its own process, and prints a Markdown table of the ratios.

pip install ".[peers]" && python -m benchmarks.run
"""

import argparse
import importlib
import multiprocessing
import os
import resource
import statistics
import time
from multiprocessing.connection import Connection
from unittest import mock

from benchmarks.cases import CASES, Case

_WITH_FLOOR = ("kdctcnet", "distil", "inference", "texture")


def serve(mode: str, case: Case, pipe: Connection) -> None:
    os.environ["PEER_MODE"] = mode
    side = importlib.import_module("benchmarks.ours" if mode == "ours" else "benchmarks.peers")
    run = getattr(side, case.job)(**case.arguments)
    pipe.send("ready")
    while request := pipe.recv():
        start = time.perf_counter()
        told = side.floor(run) if request == "floor" else run()
        seconds = (time.perf_counter() - start) * (told["times"] if isinstance(told, dict) else 1)
        who = resource.RUSAGE_CHILDREN if case.rounds else resource.RUSAGE_SELF
        pipe.send(told if request == "floor" else (seconds, resource.getrusage(who).ru_maxrss / 1e6))


def compare(case: Case, modes: list[str], rounds: int) -> list[str]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for mode in ("ours", *(modes if case.precisions else modes[-1:])):
        pipes[mode], far_end = context.Pipe()
        # The peer is given by a setting the huge pages that jaxkd asks for by itself.
        with mock.patch.dict(os.environ, {} if mode == "ours" else {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}):
            context.Process(target=serve, args=(mode, case, far_end)).start()
        far_end.close()
        pipes[mode].recv()  # one at a time, since the first makes the input files

    def ask(mode: str, request: str = "time") -> tuple[float, float]:
        time.sleep(0.25)  # the last side's threads spin for a while after its turn
        pipes[mode].send(request)
        return pipes[mode].recv()

    warming = 0 if case.rounds else 2
    turns = [{mode: ask(mode) for mode in pipes} for _ in range(warming + (case.rounds or rounds))][warming:]
    own = statistics.median(turn["ours"][0] for turn in turns)
    floor = f"{own / ask(modes[-1], 'floor'):.1f}×" if case.job in _WITH_FLOOR else ""
    for pipe in pipes.values():
        pipe.send(None)

    def speed(mode: str) -> str:
        ratios = sorted(turn[mode][0] / turn["ours"][0] for turn in turns)
        return f"**{statistics.median(ratios):.2f}×**" + f" ({ratios[0]:.2f}–{ratios[-1]:.2f})" * (len(ratios) > 1)

    memory = " / ".join(f"{turns[-1][mode][1]:.1f}" for mode in ("ours", modes[-1]))
    return [f"{own:.3g}", *(speed(mode) if mode in pipes else "" for mode in modes), floor, memory]


def usual_modes() -> list[str]:
    """Without the hardware for it, bfloat16 is emulated, and many times slower than float32."""
    import torch

    if torch.cuda.is_available():
        return ["compiled", "bf16"]
    return ["bf16", "float32"] if torch.ops.mkldnn._is_mkldnn_bf16_supported() else ["float32"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"run the cases whose names hold one of these: {'; '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="+", choices=("compiled", "bf16", "float32"), help="the last must be eager")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the sides share a GPU
    modes = options.peers or usual_modes()
    header = [
        "Case",
        "jaxkd, s",
        *(f"Speed against {mode} (range)" for mode in modes),
        "Time / floor",
        "GB, ours / peer",
    ]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    try:
        for name, case in CASES.items():
            if not options.words or any(word in name for word in options.words):
                print("|", " | ".join([name, *compare(case, modes, options.rounds)]), "|", flush=True)
    finally:
        for child in multiprocessing.active_children():  # if one side fails, the other would wait for ever
            child.kill()


if __name__ == "__main__":
    main()
