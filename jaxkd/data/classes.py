"""What a class's name means, and the checks on a set of them."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxkd.images.glass import NO_CLASS
from jaxkd.support.errors import Refusal, some

MOST_CLASSES = 1000
OFTEN_BLANK, _BLANK_CLASS = 0.15, 0.4  # nearly half of a class of glass may be specks and edges
SIDE_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_GLASS = "(bare |clear |empty |blank )?glass|empty( slide)?|blank|white ?space"
_PERHAPS_GLASS = "background|back|bg|white|slide|ignore"  # a background may be the tissue around a tumour


def is_unlabelled(label: str) -> bool:
    """What people type for a tile that they could not judge."""
    return bool(re.fullmatch(r"\?*|skip(ped)?|unlabell?ed|#?n/a", label, re.IGNORECASE))


def is_ignored(name: str) -> bool:
    """As in QuPath, such a class is learnt, and never counted as tissue."""
    return name.endswith("*")


def not_tissue(classes: Sequence[str], blank: Sequence[np.ndarray]) -> tuple[str, ...]:
    """From each class's training tiles as bools. Pixels alone never decide: the inside of a fat cell is blank too."""

    def is_glass(name: str, own: np.ndarray) -> bool:
        words = " ".join(re.findall(r"[^\W\d_]+", name.lower()))
        return bool(re.fullmatch(_GLASS, words) or (re.fullmatch(_PERHAPS_GLASS, words) and own.mean() >= _BLANK_CLASS))

    return tuple(name for name, own in zip(classes, blank, strict=True) if is_ignored(name) or is_glass(name, own))


def glass_class(classes: Sequence[str], blank: Sequence[np.ndarray]) -> int | None:
    """What becomes of a lone blank tile: it goes to the class whose name and pixels both say glass.

    Failing that it is of `NO_CLASS`, unless a class of tissue is often blank. Then the test does not suit these
    tiles, and None leaves them to the network.
    """
    named = np.isin(classes, not_tissue(classes, blank))
    glassy = np.where(named, [each.mean() for each in blank], 0)
    tissue = max((each.mean() for each, own in zip(blank, named, strict=True) if not own and each.sum() > 1), default=0)
    if glassy.max() >= _BLANK_CLASS:
        return int(glassy.argmax()) if tissue <= 0.34 else None
    return NO_CLASS if tissue <= OFTEN_BLANK else None


def check_spelling(labels: Iterable[str], source: str) -> None:
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise Refusal(f"{source} has both {first!r} and {label!r}. Spell each class one way.")


def check_count(classes: set[str], source: str) -> None:
    if len(classes) < 2:
        raise Refusal(f"{source} has {len(classes)} class ({some(classes)}). Give two or more, such as a folder each.")
    if {name.lower() for name in classes} <= SIDE_NAMES.keys():
        raise Refusal(f"{source} holds {some(sorted(classes))}, not classes. Set data.path and data.test_path to them.")
    if len(classes) > MOST_CLASSES:
        raise Refusal(f"{source} has {len(classes)} classes, past the limit of {MOST_CLASSES}. Check the labels.")


def likely_slips(labels: Iterable[str]) -> Iterator[str]:
    counts = collections.Counter(labels)
    for lone in (name for name, count in counts.items() if count == 1 and len(name) > 2):
        if near := [name for name, count in counts.items() if count > 1 and _a_letter_apart(lone, name)]:
            yield f"The class {lone!r} has one tile, and is a letter away from {near[0]!r}. Mend it if it is a slip."


def _a_letter_apart(first: str, second: str) -> bool:
    """One is added, dropped or changed, or two are swapped."""
    while first[:1] == second[:1] != "":
        first, second = first[1:], second[1:]
    swapped = first[1::-1] + first[2:]
    return first[1:] in (second, second[1:]) or second[1:] == first or swapped == second
