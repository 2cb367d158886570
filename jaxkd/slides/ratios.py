"""Ratios of classes' areas, as users write them: `tsr=stroma/(tumour+stroma)`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxkd.support.errors import Refusal, some
from jaxkd.support.files import canonical


class Ratio(NamedTuple):
    name: str
    above: frozenset[str]
    below: frozenset[str]

    def of(self, areas: Mapping[str, float]) -> float | None:
        below = sum(areas[name] for name in self.below)
        return sum(areas[name] for name in self.above) / below if below else None


def parse_ratio(text: str, classes: Sequence[str], tissue: Sequence[str]) -> Ratio:
    """It goes by the classes' own names, which may hold `+`, `/` or brackets. `tissue` stands for all of those."""
    meant = {"tissue": frozenset(tissue)} | {name.lower(): frozenset([name]) for name in classes}
    one = f"(?:{'|'.join(map(re.escape, sorted(meant, key=len, reverse=True)))})"
    side = rf"\s*({one}|\(\s*{one}(?:\s*\+\s*{one})*\s*\))\s*"
    if not (found := re.fullmatch(rf"(?:\s*([^=]*?)\s*=)?{side}/{side}", canonical(text), re.IGNORECASE)):
        raise Refusal(
            f"--ratio is {text!r}. Write it as NAME=A/B or NAME=A/(A+B), with each sum in brackets, from: "
            f"{some([*classes, 'tissue'], 20)}."
        )
    above, below = (
        frozenset[str]().union(*(meant[name] for name in re.findall(one, each.lower()))) for each in found.groups()[1:]
    )
    return Ratio(found[1] or text.strip(), above, below)
