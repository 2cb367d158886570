"""Kather-2016 with the default texture model, embedded once, so that any choice of its tiles is quick to learn from."""

import dataclasses
from pathlib import Path

import numpy as np

import jaxkd
from jaxkd.classifier.model import Classifier
from jaxkd.classifier.precision import with_frozen_graphs, with_solved_head
from jaxkd.data.dataset import Dataset
from jaxkd.data.gathering import gather
from jaxkd.data.lists import listed
from jaxkd.experiment.plan import MODEL, plan
from jaxkd.experiment.starting import Given, glass_rule, starting_models
from jaxkd.fewshot.backbones import block_widths
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.examples import Examples
from jaxkd.fewshot.fitting import fit_head

PERCENTS = {24: 1, 72: 3, 120: 5, 248: 10, 496: 20, 1248: 50, 2496: 100}
SLIDE = r"CRC-Prim-HE-(\d\d)"
NONE = np.zeros(0, int)


class Kather:
    def __init__(self, tiles: str, lists: str = "", group_by: str = "") -> None:
        keys = {"data.path": tiles, "data.mpp": 0.495, "data.group_by": group_by}
        self.plan, self.lists = plan(jaxkd.load_config("fewshot", keys)), lists
        self.whole = gather(self.plan.data, self.plan.models[MODEL].input_size)
        self.frozen = with_frozen_graphs(starting_models(self.plan, self.whole, Given.opened(self.plan))[MODEL])
        self.store, self.labels = self.whole.store, self.whole.targets

    def listed(self, split: str, name: str) -> np.ndarray:
        return listed(self.store.tiles, str(Path(self.lists, split, f"{name}_sp{split}.txt")))

    def dataset(self, train: np.ndarray, pool: np.ndarray = NONE) -> Dataset:
        sides = np.full(len(self.labels), "unused", "U10")
        sides[pool], sides[train] = "unlabelled", "train"
        return dataclasses.replace(self.whole, sides=sides)

    def trained(self, train: np.ndarray, pool: np.ndarray = NONE) -> Classifier:
        """As `jaxkd train` would, but that it stops where a run would go over to float32."""
        dataset = self.dataset(train, pool)
        model = dataclasses.replace(self.frozen, classes=dataset.classes, **glass_rule(dataset))
        solved = with_solved_head(fit_head(model, Examples.embedded(self.plan.texture, model, dataset)).model, dataset)
        assert solved
        return solved

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self.frozen.features(self.frozen.stored(self.store, rows))

    def right(self, model: Classifier, rows: np.ndarray) -> np.ndarray:
        return np.equal(
            model.judge_stored(self.store, rows).names(model.classes), [self.store.tiles[row].label for row in rows]
        )

    def suggested(self, known: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
        """What `jaxkd suggest` picks."""
        rows = np.append(known, np.setdiff1d(pool, known))
        labels = np.where(np.isin(rows, known), self.labels[rows], -1)
        return rows[
            choose_tiles(self.features(rows), block_widths(self.frozen), labels, count, self.plan.texture.landmarks, 0)
        ]
