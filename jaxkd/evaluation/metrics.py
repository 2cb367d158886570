"""How good a set of predictions is. Classes are matched by name; a score that is undefined is None."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from jaxkd.classifier.verdicts import Verdicts
from jaxkd.data.tiles import Tile

_Z = 1.959964  # for 95%
_BINS = 10
_DRAWS = 2000


def score(tiles: Sequence[Tile], classes: Sequence[str], verdicts: Verdicts) -> dict[str, Any]:
    if not tiles:
        return {}
    labels, answers = [tile.label for tile in tiles], verdicts.names(classes)
    names = [*classes, *sorted({*labels, *answers} - set(classes))]
    places = {name: place for place, name in enumerate(names)}
    truth, predicted = (np.array([places[name] for name in each]) for each in (labels, answers))
    probabilities = np.pad(verdicts.probabilities.astype(float), ((0, 0), (0, len(names) - len(classes))))
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, predicted), 1)
    per_class = {name: _class_scores(confusion, place) for name, place in places.items()}
    for place, name in enumerate(names):
        per_class[name]["auroc"] = auroc(truth == place, probabilities[:, place]) if name in classes else None

    def mean_of(key: str) -> float | None:
        values = [each[key] for each in per_class.values() if each["tiles"] and each[key] is not None]
        return float(np.mean(values)) if values else None

    groups = np.array([tile.group for tile in tiles])
    by_group = len(set(groups)) > 1
    return {
        "accuracy": float(np.mean(predicted == truth)),
        "accuracy_interval": interval(predicted == truth, groups if by_group else None),
        "interval_over": "groups" if by_group else "tiles",
        "balanced_accuracy": mean_of("recall"),
        "macro_f1": mean_of("f1"),
        "auroc": mean_of("auroc"),
        "calibration": _calibration(probabilities, truth, predicted == truth),
        "per_class": per_class,
        "per_group": _by_group(groups, truth, predicted == truth, names) if by_group else None,
        "confusion": {"classes": names, "counts": confusion.tolist()},
    }


def _by_group(groups: np.ndarray, truth: np.ndarray, right: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """For each group and class: the tiles that are right, and all of them."""
    known, group_of = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(known), len(names), 2), int)
    np.add.at(counts, (group_of, truth), np.column_stack([right, np.ones_like(right)]))
    return {str(group): dict(zip(names, rows, strict=True)) for group, rows in zip(known, counts.tolist(), strict=True)}


def headline(scores: dict[str, Any]) -> str:
    low, high = scores["accuracy_interval"]
    return f"{scores['accuracy']:.2%} (95% interval {100 * low:.1f}–{100 * high:.1f})"


def interval(right: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """Wilson's 95% interval for the share that is right.

    Tiles of one slide err together, so with `groups` it uses the number of independent tiles that would vary
    as much as these groups do (Korn and Graubard, 1998), and is then widened to hold the interval from
    resampling the groups. That alone is too narrow where they are few.
    """
    share, count = float(right.mean()), float(len(right))
    least = most = share
    if groups is not None:
        _, group_of = np.unique(groups, return_inverse=True)
        hits, sizes = np.bincount(group_of, right), np.bincount(group_of)
        drawn = np.random.default_rng(0).integers(len(sizes), size=(min(_DRAWS, 10**7 // len(sizes)), len(sizes)))
        least, most = np.quantile(np.append(hits[drawn].sum(1) / sizes[drawn].sum(1), share), (0.025, 0.975))
        surplus = hits - share * sizes
        variance = len(surplus) / (len(surplus) - 1) * np.sum(surplus**2) / count**2
        effective = min(count, share * (1 - share) / variance) if variance else count
        count = max(effective * (_Z / special.stdtrit(len(surplus) - 1, 0.975)) ** 2, min(effective, len(surplus)))
    centre = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    low, high = ((centre + sign * reach) / (1 + _Z**2 / count) for sign in (-1, 1))
    return float(np.clip(low, 0, min(least, share))), float(np.clip(high, max(most, share), 1))


def mean_interval(
    values: np.ndarray, units: np.ndarray | None = None, weights: np.ndarray | None = None
) -> tuple[float, float] | tuple[None, None]:
    """Student's 95% interval for a mean, where only values of different `units` are independent."""
    _, unit_of = np.unique(np.arange(len(values)) if units is None else units, return_inverse=True)
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    surplus = np.bincount(unit_of, shares * (values - shares @ values))
    if len(surplus) < 2:
        return None, None
    reach = special.stdtrit(len(surplus) - 1, 0.975) * math.sqrt(len(surplus) / (len(surplus) - 1) * surplus @ surplus)
    return float(shares @ values - reach), float(shares @ values + reach)


def auroc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    if positive.all() or not positive.any():
        return None
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float(np.mean(beaten) / 2 / len(negatives))


def _class_scores(confusion: np.ndarray, place: int) -> dict[str, Any]:
    hits, tiles, called = (int(confusion[place, place]), int(confusion[place].sum()), int(confusion[:, place].sum()))
    return {
        "tiles": tiles,
        "recall": hits / tiles if tiles else None,
        "precision": hits / called if called else None,
        "f1": 2 * hits / (tiles + called) if tiles else None,
    }


def _calibration(probabilities: np.ndarray, truth: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    confidence = probabilities.max(1)
    bin_of = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    bins = [
        {
            "tiles": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (bin_of == each for each in np.unique(bin_of))
    ]
    given = probabilities[np.arange(len(truth)), truth]
    return {
        "ece": sum(each["tiles"] * abs(each["accuracy"] - each["confidence"]) for each in bins) / len(truth),
        "log_loss": float(-np.log(np.maximum(given, 1e-12)).mean()),
        "brier": float(np.mean((probabilities**2).sum(1) - 2 * given + 1)),
        "bins": bins,
    }
