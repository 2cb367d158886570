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
from collections.abc import Sequence
from multiprocessing.connection import Connection
from unittest import mock

from benchmarks.cases import CASES, Case

_MODULES = {
    "ours": "ours",
    "previous": "release",
    "again": "release",
    "onnxruntime": "runtimes",
    "openvino": "runtimes",
}


def serve(mode: str, case: Case, pipe: Connection) -> None:
    """A job may time itself, by giving its seconds as a float."""
    os.environ["PEER_MODE"] = mode
    side = importlib.import_module(f"benchmarks.{_MODULES.get(mode.split()[0], 'peers')}")
    run = getattr(side, case.job)(**case.arguments)
    pipe.send("ready")
    while pipe.recv():
        start, told = time.perf_counter(), run()
        seconds = told if isinstance(told, float) else time.perf_counter() - start
        peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        pipe.send((seconds, peak / 1e6))


def compare(case: Case, peers: Sequence[str], rounds: int) -> list[str]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for mode in ("ours", *peers):
        pipes[mode], far_end = context.Pipe()
        # PyTorch is given by a setting the huge pages that jaxkd's training asks for by itself.
        huge = {} if mode.split()[0] in _MODULES else {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        with mock.patch.dict(os.environ, huge):
            context.Process(target=serve, args=(mode, case, far_end)).start()
        far_end.close()
        pipes[mode].recv()  # one at a time, since the first makes the input files

    def ask(mode: str) -> tuple[float, float]:
        time.sleep(0.25)  # the last side's threads spin for a while after its turn
        pipes[mode].send(True)
        return pipes[mode].recv()

    warming = 0 if case.rounds else 2
    turns = [{mode: ask(mode) for mode in pipes} for _ in range(warming + (case.rounds or rounds))][warming:]
    for pipe in pipes.values():
        pipe.send(None)

    def speed(mode: str) -> str:
        ratios = sorted(turn[mode][0] / turn["ours"][0] for turn in turns)
        spread = f" ({ratios[0]:.2f}–{ratios[-1]:.2f})" * (len(ratios) > 1)
        return f"{mode}: **{statistics.median(ratios):.3g}×**{spread}"

    own = statistics.median(turn["ours"][0] for turn in turns)
    return [f"{own:.3g}", "; ".join(map(speed, peers)), " / ".join(f"{each[1]:.1f}" for each in turns[-1].values())]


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
    parser.add_argument("--peers", nargs="+", choices=("compiled", "bf16", "float32"), help="PyTorch's modes")
    parser.add_argument("--previous", default="", help="a checkout of an earlier release, to compare with")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the sides share a GPU
    modes = options.peers or usual_modes()
    os.environ["PREVIOUS_RELEASE"] = options.previous
    print("| Case | jaxkd, s | The peer's time over ours (range) | GB, ours / peers |\n|---|---|---|---|")
    try:
        for name, case in CASES.items():
            if not options.words or any(word in name for word in options.words):
                peers = [each for each in case.peers or modes if options.previous or each != "previous"]
                print("|", " | ".join([name, *compare(case, peers, options.rounds)]), "|", flush=True)
    finally:
        for child in multiprocessing.active_children():  # if one side fails, the other would wait for ever
            child.kill()


if __name__ == "__main__":
    main()
