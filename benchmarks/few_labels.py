"""The few-label table of docs/results.md, on Kather-2016 and the KD-CTCNet authors' split lists.

python -m benchmarks.few_labels TILES SPLITS [ROW ...]

SPLITS holds a folder for each split, with train_<percent>_sp<n>.txt and test_100_sp<n>.txt.
"""

import sys

import numpy as np

from benchmarks.kather import NONE, PERCENTS, Kather

FEW = list(PERCENTS)[:5]


def main(tiles: str, lists: str, *wanted: str) -> None:
    data = Kather(tiles, lists)

    def lessons(row: str, split: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """The labelled and the unlabelled tiles of each column."""
        given = {size: data.listed(split, f"train_{percent}") for size, percent in PERCENTS.items()}
        random = np.random.default_rng(int(split))
        half, chosen = random.permutation(given[2496]), NONE
        if row == "labels":
            return [(each, NONE) for each in given.values()]
        if row == "skewed":
            counts = random.permutation(np.geomspace(312, 15.6, 8).astype(int))
            half = np.concatenate([half[data.labels[half] == place][:count] for place, count in enumerate(counts)])
        if row in ("pool", "skewed"):
            return [(given[size], half) for size in FEW]
        for size in FEW:
            while len(chosen) < size:
                count = min(size - len(chosen), max(16, len(chosen) // 4)) if len(chosen) else size
                chosen = np.append(chosen, data.suggested(chosen, half, count))
        return [(chosen[:size], half if row == "chosen+pool" else NONE) for size in FEW]

    for row in wanted or ("labels", "pool", "skewed", "chosen", "chosen+pool"):
        found = [
            [data.right(data.trained(*each), data.listed(split, "test_100")).mean() for each in lessons(row, split)]
            for split in "123"
        ]
        print(
            row,
            *(f"{100 * np.mean(each):.2f} ({100 * each[0]:.1f})" for each in zip(*found, strict=True)),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
