"""Time and peak memory on large synthetic inputs. It writes about 6 GB to the cache.

python -m benchmarks.large slide|stream
"""

import logging
import os
import resource
import sys
import time
from unittest import mock

import numpy as np

import jaxkd
from benchmarks import ours, release
from benchmarks.inputs import tile_folder
from jaxkd.training import loop


def slide() -> None:
    """The default model's command on a slide of 50,000 px square, with 30,000 tiles of tissue."""
    os.environ["PEER_MODE"] = "ours"
    print(f"{release.default_model(50_000, 0.5, 'command', share=0.27)():.0f} s")


def stream() -> None:
    """Steps of a quick network, on 100,000 tiles of 224 px that are read from their files."""
    usual, asked, given = loop.training_batches, [], []

    def timed(*arguments):
        batches = usual(*arguments)
        while asked.append(time.perf_counter()) or (batch := next(batches, None)):
            given.append(time.perf_counter())
            yield batch

    keys = {"data.path": tile_folder(100_000, 224, "jpg"), "data.test_share": 0, "model.name": "mobilenet_v2"}
    with mock.patch.object(loop, "training_batches", timed):
        jaxkd.train(jaxkd.load_config("kather16", keys | {"method": "finetune", "train.steps": 40}), ours.SCRATCH.name)
    waited = np.subtract(given, asked[: len(given)])[2:].sum()  # the first steps compile
    print(f"The step waited for input {waited / (given[-1] - asked[2]):.2%} of the time.")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("jaxkd").setLevel(logging.INFO)
    {"slide": slide, "stream": stream}[sys.argv[1]]()
    who = resource.RUSAGE_CHILDREN if sys.argv[1] == "slide" else resource.RUSAGE_SELF
    print(f"Peak memory: {resource.getrusage(who).ru_maxrss / 1e6:.2f} GB")
