"""Times jaxkd and a peer in turn, each in its own process, and prints a Markdown table of the ratios.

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
from typing import Any

from benchmarks.cases import CASES


def serve(side: str, job: str, arguments: dict[str, Any], pipe: Connection) -> None:
    run = getattr(importlib.import_module(f"benchmarks.{side}"), job)(**arguments)
    while pipe.recv():
        start = time.perf_counter()
        run()
        pipe.send((time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))


def compare(job: str, arguments: dict[str, Any], rounds: int) -> str:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for side in ("ours", "peers"):
        pipes[side], far_end = context.Pipe()
        context.Process(target=serve, args=(side, job, arguments, far_end), daemon=True).start()
        far_end.close()

    def once(side: str) -> tuple[float, float]:
        time.sleep(0.25)  # the other side's threads spin for a while after its turn
        pipes[side].send(True)
        return pipes[side].recv()

    ours, peers = zip(*[(once("ours"), once("peers")) for _ in range(rounds + 2)][2:], strict=True)  # 2 to warm up
    for pipe in pipes.values():
        pipe.send(False)
    ratios = sorted(theirs[0] / own[0] for own, theirs in zip(ours, peers, strict=True))
    seconds = " | ".join(f"{statistics.median(each[0] for each in side):.3g}" for side in (ours, peers))
    speed = f"**{statistics.median(ratios):.2f}×** ({ratios[0]:.2f}–{ratios[-1]:.2f})"
    return f"{seconds} | {speed} | {ours[-1][1]:.1f} | {peers[-1][1]:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f"run the cases whose names hold one of these: {'; '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the two sides share a GPU
    print("| Case | jaxkd, s | Peer, s | Our speed (range) | jaxkd, GB | Peer, GB |\n|---|---|---|---|---|---|")
    for name, (job, arguments) in CASES.items():
        if not options.words or any(word in name for word in options.words):
            print(f"| {name} | {compare(job, arguments, options.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
