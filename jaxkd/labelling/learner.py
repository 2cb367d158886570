"""The features, the head and the choice of tiles, as `train` and `suggest` have them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxkd.classifier.embedding import Source
from jaxkd.classifier.flag_threshold import with_known
from jaxkd.config.loading import load_config
from jaxkd.data.tiles import Tile
from jaxkd.evaluation import metrics
from jaxkd.experiment.plan import plan
from jaxkd.experiment.run import divided
from jaxkd.experiment.starting import Given, glass_rule
from jaxkd.fewshot.backbones import block_widths, frozen_model
from jaxkd.fewshot.choosing import choose_tiles
from jaxkd.fewshot.examples import Examples
from jaxkd.fewshot.fitting import USUAL_SHARPNESS, fit_head
from jaxkd.fewshot.head import Head, scaling
from jaxkd.fewshot.interim import Interim
from jaxkd.images.decode import Unreadable
from jaxkd.images.scale import Scale
from jaxkd.labelling.labels import Book, write_labels
from jaxkd.labelling.live_map import Judge
from jaxkd.labelling.project import Project
from jaxkd.support.errors import Refusal

_FIRST_ROUND, _LATER_ROUNDS = 24, 8  # questions
_MOST_TO_CHOOSE_BY = 1000  # labels


class Learner:
    def __init__(self, project: Project) -> None:
        self.project, self.plan = project, plan(project.config)
        self.given = Given.opened(self.plan)
        assert self.given.texture
        side = self.given.longest_side(self.plan)
        scale = Scale.within(project.tile_size, project.mpp, side)
        self.model = frozen_model(*self.given.texture, scale, side, self.plan.dtype)
        self.widths = block_widths(self.model)
        self._tiles, self._features = dict[str, Tile](), dict[str, np.ndarray]()

    def know(self, book: Book) -> None:
        """A tile's features may be wanted after its label has been erased."""
        self._tiles.update(book.tiles)

    def embed(self, tiles: dict[str, Tile]) -> None:
        def read(tile: Tile) -> np.ndarray:
            try:
                return self.model.scale.bring(tile.pixels(), tile.mpp)
            except Unreadable as error:
                raise Refusal(f"{tile.path} cannot be read: {error}. Restore it, or erase its label.") from None

        self._features.update(zip(tiles, self.model.features(Source(read, tiles.values(), True)), strict=True))

    def features(self, keys: Sequence[str]) -> np.ndarray:
        self.embed({key: self._tiles[key] for key in keys if key not in self._features})
        return np.stack([self._features[key] for key in keys])

    def unsolved(self, sample: Sequence[str]) -> Judge:
        """Until there is a head: one that scores nothing, with the scaling of some unlabelled tiles."""
        centre, gain = scaling(self.features(sample), self.widths, drops_first_stage=True)
        nothing = np.zeros((0, len(centre)), np.float32)
        head = Head(centre, gain, nothing, nothing, np.zeros((0, 0), np.float32))
        return Judge(Interim(head, (), {}, self.features), USUAL_SHARPNESS, None)

    def solved(self, book: Book) -> tuple[Judge, dict[str, Any]]:
        """The head that `train` would give for these labels, and its cross-validated accuracy."""
        self.know(book)
        write_labels(table := self.project.out / ".solving.csv", book)  # since labels.csv may change meanwhile
        dataset = divided(load_config(self.project.config, {"data.path": table}), self.given)
        table.unlink()
        if dataset.store.scale != self.model.scale:
            size, own = dataset.store.scale.tile_size[1], self.model.tile_size[1]
            raise Refusal(f"Most labelled tiles are of {size} px, and the page's of {own}. Label more here.")
        model = dataclasses.replace(self.model, classes=dataset.classes, **glass_rule(dataset))
        fitted = fit_head(model, Examples.embedded(self.plan.texture, self.model, dataset))
        scores = metrics.score(dataset.tiles("train"), dataset.classes, fitted.held_out)
        accuracy = {key: scores[key] for key in ("accuracy", "accuracy_interval")}
        accuracy |= {"labels": dataset.counts["train"], "folds": fitted.told["folds"], "notes": fitted.told["notes"]}
        accuracy["recalls"] = {name: each["recall"] for name, each in scores["per_class"].items()}
        interim = Interim(fitted.head, dataset.classes, book.labels, self.features)
        return Judge(interim, fitted.sharpness, model.glass, with_known(model, dataset).known), accuracy

    def worth_labelling(self, book: Book, pool: Sequence[str]) -> list[str]:
        """A round of questions, from those of `pool` that have been neither labelled nor skipped."""
        self.know(book)
        known = dict(list(book.labels.items())[-_MOST_TO_CHOOSE_BY:])
        if not (candidates := [key for key in pool if key not in book.tiles]):
            return []
        keys, labels = [*known, *candidates], np.full(len(known) + len(candidates), -1)
        classes, labels[: len(known)] = np.unique(list(known.values()), return_inverse=True)
        count, settings = min(len(candidates), _LATER_ROUNDS if len(classes) > 1 else _FIRST_ROUND), self.plan.texture
        chosen = choose_tiles(self.features(keys), self.widths, labels, count, settings.landmarks, settings.seed)
        return [keys[row] for row in chosen]
