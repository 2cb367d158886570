"""Between another data set's classes and a model's."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile
from jaxkd.support.errors import Refusal, choose
from jaxkd.support.files import canonical

Given = Mapping[str, str | Sequence[str] | None]  # for a class of theirs: one of the model's, several, or none


def parse_pairs(pairs: Iterable[str]) -> dict[str, list[str]]:
    """From `THEIRS=OURS`. One of theirs may come again with another of ours."""
    found: dict[str, list[str]] = {}
    for pair in pairs:
        theirs, equals, ours = (each.strip() for each in pair.partition("="))
        if not equals:
            raise Refusal(f"--class is {pair!r}. Give it as THEIRS=OURS, or as THEIRS= to leave that class out.")
        found.setdefault(theirs, []).extend(filter(None, [ours]))
    return found


@dataclasses.dataclass(frozen=True)
class ClassMap:
    """Classes of the model's that share one of theirs are scored as one."""

    labels: dict[str, str]  # what each of theirs becomes. Nothing, if it is left out
    joined: list[str]  # and each of the model's

    @classmethod
    def of(cls, given: Given, labels: Iterable[str], classes: Sequence[str]) -> "ClassMap":
        theirs, ours = {name: name for name in sorted(labels)}, {name: name for name in classes}
        told, together = {name: [name] for name in theirs}, {name: {name} for name in classes}
        for label, names in given.items():
            own = [names] if isinstance(names, str) else names or []
            chosen = [choose(ours, canonical(name), "class of the model's called") for name in own if name]
            told[choose(theirs, canonical(label), "class of these tiles called")] = chosen
            merged = set[str]().union(*(together[name] for name in chosen))
            together |= dict.fromkeys(merged, merged)
        joined = {name: "+".join(sorted(own)) for name, own in together.items()}
        becomes = {label: joined.get(own[0], own[0]) if own else "" for label, own in told.items()}
        return cls(becomes, list(joined.values()))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.joined))

    def tiles(self, tiles: Iterable[Tile]) -> list[Tile]:
        return [dataclasses.replace(tile, label=label) for tile in tiles if (label := self.labels[tile.label])]

    def verdicts(self, verdicts: Verdicts) -> Verdicts:
        summing = np.equal.outer(self.joined, self.classes).astype(np.float32)
        return verdicts._replace(probabilities=verdicts.probabilities @ summing)
