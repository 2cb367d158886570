"""Telling tissue from glass, ink and unscanned areas by the pixels alone, since a model has seen few of those.

Tissue has dark detail a few µm across: nuclei, fibres, the walls of fat cells. A seam is a step and a stroke of
ink is smooth, so neither has any, whatever its colour. `xp` is numpy, or jax.numpy in an export.
"""

from typing import Any, NamedTuple

import numpy as np

SAMPLE_MPP = 2.0  # the scale that this is judged at
_LEAST_SAMPLES = 8  # across a field
NO_CLASS = -1  # as a model's `glass`: blank tiles are glass, and the model has no class for that
_USUAL_STEP = 4  # pixels to a sample, where the scale is not known
_LEAST_DIP = 3.5  # levels
LEAST_DETAIL, _DETAIL_OF_DENSE = 0.025, 0.15  # shares of a field
_CERTAINTY = 0.98


class Evidence(NamedTuple):
    """Bools for each sample or, averaged, their shares of each field."""

    clear_detail: Any  # darker than the clear glass around it
    dense_detail: Any  # darker than the coloured or dark ground around it
    dense: Any  # on such ground
    stained: Any  # pink or purple, as smooth tissue such as colloid is, and no usual pen


def evidence(xp: Any, samples: Any) -> Evidence:
    """For (fields, height, width, 3) float samples."""
    colours = [samples[..., channel] for channel in range(3)]
    (red, green, blue), around = colours, [_closed(xp, each) for each in colours]
    grey = (red + green + blue) / 3
    level = _closed(xp, grey)
    dip, dense = level - grey, (_chroma(xp, *around) > 25) | (level < 120)
    # The grain of ink dips more as it gets denser, until it is so dark that nothing can dip much.
    detail = dip > xp.minimum(_LEAST_DIP + 0.015 * (255 - level), xp.maximum(2, 0.06 * level))
    # Dust is grey, and every usual stain absorbs green.
    tinted = (red + blue) / 2 - green - ((around[0] + around[2]) / 2 - around[1]) > 0.1 * dip
    most, least = xp.maximum(red, blue) - green, xp.minimum(red, blue) - green
    clear_detail = detail & ~dense & (tinted | (_chroma(xp, *colours) > 12))
    return Evidence(clear_detail, detail & dense, dense, (most > 18) & (least > 0.3 * most))


def holds_tissue(xp: Any, shares: Evidence) -> Any:
    """A bool for each field. On clear glass a little detail is enough; ink has specks too, so there it takes more."""
    return (
        (shares.clear_detail >= LEAST_DETAIL)
        | (shares.dense_detail >= xp.maximum(LEAST_DETAIL, _DETAIL_OF_DENSE * shares.dense))
        | (shares.stained >= xp.maximum(0.4, 0.6 * shares.dense))
        | ((shares.stained >= 0.01) & (shares.dense < 0.05))  # the corner of a fat cell's wall
    )


def is_blank(xp: Any, tiles: Any, mpp: float | None) -> Any:
    """For a batch of lone tiles, which have no surroundings to go by."""
    found = evidence(xp, _samples(xp, tiles, round(SAMPLE_MPP / mpp) if mpp else _USUAL_STEP))
    return ~holds_tissue(xp, Evidence(*(each.astype(xp.float32).mean((1, 2)) for each in found)))


def is_even(xp: Any, tiles: Any, mpp: float | None) -> Any:
    """The test that models of format 2 were made with, and keep: under 3% of a tile is stained or dark."""
    samples = _samples(xp, tiles, 8).reshape(len(tiles), -1, 3)
    red, green, blue = (samples[..., channel] for channel in range(3))
    place = int(0.9 * (green.shape[-1] - 1))
    marked = (green < xp.sort(green, -1)[..., place : place + 1] - 10) | (xp.maximum(red, blue) - green > 30)
    return marked.astype(xp.float32).mean(-1) < 0.03


BLANK_TESTS = {"detail": is_blank, "evenness": is_even}  # as a model names its own


def _samples(xp: Any, tiles: Any, step: int) -> Any:
    count, height, width, _ = tiles.shape
    step = max(1, min(step, min(height, width) // _LEAST_SAMPLES))
    rows, columns = height // step, width // step
    bands = tiles[:, : rows * step, : columns * step].reshape(count, rows, step, -1).astype(xp.float32).sum(2)
    by_sample = bands.reshape(count, rows, columns, step, 3)
    return sum(by_sample[:, :, :, each] for each in range(step)) / step**2


def overrule(xp: Any, probabilities: Any, blank: Any, glass: int | None) -> Any:
    """Gives blank tiles to the class `glass`, if there is one."""
    if glass in (None, NO_CLASS):
        return probabilities
    certain = _CERTAINTY * np.eye(probabilities.shape[1], dtype=np.float32)[glass]
    return xp.where(blank[:, None], certain + (1 - _CERTAINTY) * probabilities, probabilities)


def _chroma(xp: Any, red: Any, green: Any, blue: Any) -> Any:
    return xp.maximum(xp.maximum(red, green), blue) - xp.minimum(xp.minimum(red, green), blue)


def _closed(xp: Any, values: Any) -> Any:
    """The morphological closing by 3×3, which fills in what is darker and narrower than that.

    The edge is carried outward first, so that a slope or a step which runs off the field is not taken for a dip.
    """
    values = xp.concatenate([values[:, :1], values[:, :1], values, values[:, -1:], values[:, -1:]], 1)
    values = xp.concatenate([values[:, :, :1], values[:, :, :1], values, values[:, :, -1:], values[:, :, -1:]], 2)
    for pick in (xp.maximum, xp.minimum):
        values = pick(pick(values[:, :-2], values[:, 1:-1]), values[:, 2:])
        values = pick(pick(values[:, :, :-2], values[:, :, 1:-1]), values[:, :, 2:])
    return values
