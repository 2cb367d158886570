"""The few-label table of docs/results.md, on Kather-2016 and the KD-CTCNet authors' split lists.

python -m benchmarks.few_labels TILES SPLITS [1 2 3]

SPLITS holds a folder for each split, with train_<percent>_sp<n>.txt and test_100_sp<n>.txt.
"""

import sys
from pathlib import Path

import numpy as np

from jaxkd import load_config
from jaxkd.hardware import tuning
from jaxkd.data.dataset import Dataset
from jaxkd.data.splits import listed
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.backbones import block_widths, cached_features, probabilities_of
from jaxkd.fewshot.head import solve
from jaxkd.fewshot.fitting import solve_teacher
from jaxkd.experiment.plan import plan
from jaxkd.experiment.models import cast

PERCENTS = {24: 1, 72: 3, 120: 5, 248: 10, 496: 20, 1248: 50, 2496: 100}
FEW, NONE = list(PERCENTS)[:5], np.zeros(0, int)


def main(tiles: str, lists: str, *splits: str) -> None:
    tuning.tune_process()
    config = load_config("fewshot", {"data.path": tiles})
    config.texture.folds = 1  # cross-validation takes time, and changes no prediction
    models, whole = cast(config, plan(config))
    model, store, classes = models["model"], whole.store, whole.targets

    def accuracy(train: np.ndarray, pool: np.ndarray, test: np.ndarray) -> float:
        sides = np.full(len(classes), "unused", "U10")
        sides[pool], sides[train] = "unlabelled", "train"
        dataset = Dataset(store, sides, whole.tile_size, None, [])
        predicted = probabilities_of(solve_teacher(config, model, dataset).model, store, test).argmax(1)
        return round(100 * np.mean(np.array(dataset.classes)[predicted] == np.array(whole.classes)[classes[test]]), 2)

    def suggested(half: np.ndarray) -> np.ndarray:
        features, widths, chosen = cached_features(model, store, half), block_widths(model), NONE
        for size in FEW:
            while len(chosen) < size:
                count = min(size - len(chosen), max(16, len(chosen) // 4)) if len(chosen) else size
                labels = np.where(np.isin(np.arange(len(half)), chosen), classes[half], -1)
                chosen = np.append(chosen, choose_tiles(features, widths, labels, count, config.texture.landmarks, 0))
        return half[chosen]

    def with_counts(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.concatenate([rows[classes[rows] == place][:count] for place, count in enumerate(counts)])

    def worth(rows: np.ndarray, test: np.ndarray, backbones: list[int]) -> float:
        """With some of the backbones, and no copies."""
        widths = block_widths(model)
        columns = np.isin(np.repeat(np.arange(len(widths)), list(map(sum, widths))), backbones)
        features, known = cached_features(model, store, np.append(rows, test))[:, columns], np.arange(len(rows))
        head = solve(features, [widths[each] for each in backbones], known, np.eye(8)[classes[rows]], NONE, len(rows))
        return round(
            100 * np.mean(head.scores(features, len(rows) + np.arange(len(test))).argmax(1) == classes[test]), 2
        )

    for split in splits or "123":
        named = {size: f"train_{percent}" for size, percent in PERCENTS.items()} | {0: "test_100"}
        rows = {
            size: listed(store.tiles, str(Path(lists, split, f"{name}_sp{split}.txt"))) for size, name in named.items()
        }
        test, random = rows.pop(0), np.random.default_rng(int(split))
        half = random.permutation(rows[2496])
        pools = {
            "the training half unlabelled": half,
            "a pool 20:1 out of balance": with_counts(half, random.permutation(np.geomspace(312, 15.6, 8).astype(int))),
            "a pool that is half background": with_counts(half, np.array([44] * 7 + [308])),
        }
        print(split, "labels only", *(accuracy(each, NONE, test) for each in rows.values()), sep=" | ", flush=True)
        for name, backbones in (("ResNet-50 alone", [0]), ("DINOv2 alone", [1]), ("both backbones", [0, 1])):
            print(split, name, *(worth(each, test, backbones) for each in rows.values()), sep=" | ", flush=True)
        for name, pool in pools.items():
            print(split, name, *(accuracy(rows[size], pool, test) for size in FEW), sep=" | ", flush=True)
        chosen = suggested(half)
        print(split, "chosen labels alone", *(accuracy(chosen[:size], NONE, test) for size in FEW), sep=" | ")
        print(
            split,
            "chosen labels and the rest unlabelled",
            *(accuracy(chosen[:size], half, test) for size in FEW),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
