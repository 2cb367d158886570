"""Time and peak memory on large synthetic inputs. It writes about 6 GB to the cache.

python -m benchmarks.large slide|stream|labels
"""

import functools
import logging
import os
import resource
import sys
import tempfile
import time
from unittest import mock

import numpy as np

import jaxkd
from benchmarks import ours
from benchmarks.inputs import slide_file, tile_folder
from jaxkd.fewshot import features
from jaxkd.training import loop


def slide() -> None:
    """50,000 px square, with some tissue and with ten times as much."""
    model, paths = ours.model_of("mobilenet_v2", 192), [slide_file(50_000, 0.25, share) for share in (0.05, 0.5)]
    model.predict(np.zeros((150, 150, 3), np.uint8))
    for path in paths:
        start = time.perf_counter()
        jaxkd.predict(model, path, tempfile.mkdtemp(dir=ours.SCRATCH.name))
        print(f"{path.name}: {time.perf_counter() - start:.1f} s")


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


def labels() -> None:
    """The texture head on 100,000 labels. Random numbers stand in for the features, which would take hours."""
    draw = functools.partial(np.random.default_rng(0).random, dtype=np.float32)
    folder = tile_folder(100_000, 224, "jpg")
    os.environ["JAXKD_CACHE"] = ours.SCRATCH.name  # so that no later run takes them for features
    config = jaxkd.load_config("fewshot", {"data.path": folder, "texture.folds": 2})
    with mock.patch.object(features, "describe", lambda model, batches: (draw((len(each), 8192)) for each in batches)):
        jaxkd.train(config, tempfile.mkdtemp(dir=ours.SCRATCH.name))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("jaxkd").setLevel(logging.INFO)
    {"slide": slide, "stream": stream, "labels": labels}[sys.argv[1]]()
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
