"""Pictures for pages, as data URLs."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

_COLOURS = {"model": "#5b3a9b", "teacher": "#d1691f"}


def _url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def picture(pixels: Any, longest_side: int = 256) -> str:
    image, content = Image.fromarray(np.asarray(pixels).round().astype(np.uint8)), io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(content, "jpeg", quality=90)
    return _url("jpeg", content)


def _finish(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130)
    return _url("png", content)


def curves(rows: Sequence[dict[str, Any]], phases: Sequence[dict[str, Any]]) -> str:
    """Loss and accuracy, with the phases end to end and a colour for each model."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    loss, accuracy = figure.subplots(1, 2)
    before = 0
    for phase in phases:
        own = [row for row in rows if row["phase"] == phase["phase"]]
        colour, name = _COLOURS[phase["role"]], f"{phase['architecture']} ({phase['role']})"
        for axes, key, style, label in (
            (loss, "loss", "-", name),
            (accuracy, "accuracy", "-", "training batches"),
            (accuracy, "validation_accuracy", "o--", "validation tiles"),
        ):
            if points := [(before + row["step"], row[key]) for row in own if key in row]:
                axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=4)
        if before:
            for axes in (loss, accuracy):
                axes.axvline(before, color="grey", linewidth=0.6)
        before += phase["steps"]
    loss.set(xlabel="step", ylabel="training loss", ylim=(0, None))
    accuracy.set(xlabel="step", ylabel="accuracy", ylim=(0, 1.02))
    _legend(loss)
    _legend(accuracy)
    return _finish(figure)


def _legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    axes.legend(once.values(), once, frameon=False, fontsize=9)


def reliability(bins: Sequence[dict[str, float]]) -> str:
    figure = Figure(figsize=(3.8, 3.6), layout="constrained")
    axes = figure.subplots()
    confidence, accuracy, tiles = (
        np.array([each[key] for each in bins]) for key in ("confidence", "accuracy", "tiles")
    )
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    axes.scatter(confidence, accuracy, 10 + 300 * tiles / tiles.sum(), color=_COLOURS["model"], clip_on=False)
    axes.set(xlabel="confidence", ylabel="share that is right", xlim=(0, 1), ylim=(0, 1))
    return _finish(figure)
