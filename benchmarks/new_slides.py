"""What `--adapt` and the unfamiliar flag are worth on Kather-2016, for docs/results.md.

python -m benchmarks.new_slides TILES
"""

import dataclasses
import sys

import numpy as np

from jaxkd import load_config
from jaxkd.hardware import tuning
from jaxkd.classifier.model import Verdicts
from jaxkd.data.dataset import Dataset
from jaxkd.images.glass import is_blank
from jaxkd.fewshot.backbones import cached_features, probabilities_of
from jaxkd.fewshot.fitting import solve_teacher
from jaxkd.classifier.familiarity import MOST_KNOWN, Known
from jaxkd.experiment.plan import plan
from jaxkd.experiment.models import cast

LABELS = 2496


def main(tiles: str) -> None:
    tuning.tune_process()
    config = load_config("fewshot", {"data.path": tiles, "data.group_by": r"CRC-Prim-HE-(\d\d)"})
    config.texture.folds = 1  # so the probabilities have the usual sharpness
    models, whole = cast(config, plan(config))
    model, store, truth = models["model"], whole.store, whole.targets
    every, slides = np.arange(len(truth)), np.array([tile.group for tile in store.tiles])
    features, random = cached_features(model, store, every), np.random.default_rng(0)
    blank = np.concatenate([is_blank(np, batch) for batch in store.batches(every, 16)])

    def trained_on(usable: np.ndarray) -> tuple[Dataset, Known]:
        chosen = np.isin(every, random.permutation(every[usable])[:LABELS])
        dataset = dataclasses.replace(whole, sides=np.where(chosen, "train", "unused"))
        return dataset, Known.of(features[dataset.classes_in_turn(MOST_KNOWN)])

    right, flagged = np.zeros((2, len(truth)), bool), np.zeros(len(truth), bool)
    for slide in np.unique(slides):
        (dataset, known), rows = trained_on(slides != slide), every[slides == slide]
        found = probabilities_of(solve_teacher(config, model, dataset).model, store, rows)
        plain = Verdicts(found, blank[rows], known.is_strange(features[rows]), known.sketch(features[rows]))
        right[:, rows] = [each.probabilities.argmax(1) == truth[rows] for each in (plain, plain.adapted())]
        flagged[rows] = plain.unfamiliar
    for name, own in zip(("Alone", "Adapted"), right, strict=True):
        print(f"{name}: {own[truth < 7].mean():.1%} of tissue, {own.mean():.1%} of all tiles.")
    print(f"Flagged on a new slide: {flagged.mean():.1%}, of which {right[0, flagged].mean():.1%} are right.")
    for place, name in enumerate(whole.classes):
        known = trained_on(truth != place)[1]
        print(f"Flagged when training lacks {name}: {known.is_strange(features[truth == place]).mean():.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
