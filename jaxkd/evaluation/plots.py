"""Pictures for pages, as data URLs."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from jaxkd.support.fonts import families_for

_COLOURS = {"model": "#5b3a9b", "teacher": "#d1691f"}


def _url(kind: str, content: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def picture(pixels: Any, longest_side: int = 256) -> str:
    image, content = Image.fromarray(np.asarray(pixels).round().astype(np.uint8)), io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(content, "jpeg", quality=90)
    return _url("jpeg", content)


def png_of(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def _finish(figure: Figure) -> str:
    for axes in (each for each in figure.axes if not each.images):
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


def against_labels(rows: Sequence[dict[str, Any]]) -> str:
    """A sweep's rows: each method's accuracy with its deviation over seeds, and the published one dotted."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes, done = figure.subplots(), [row for row in rows if row["finished"]]
    for number, method in enumerate(dict.fromkeys(row["method"] for row in done)):
        own = sorted((row for row in done if row["method"] == method), key=lambda row: row["labels"])
        labels, accuracy, deviation, published = (
            np.array([row[key] for row in own], float) for key in ("labels", "accuracy", "deviation", "published")
        )
        axes.errorbar(labels, accuracy, np.nan_to_num(deviation), fmt="o-", color=f"C{number}", label=method, capsize=3)
        if np.isfinite(published).any():
            axes.plot(labels, published, "x:", color=f"C{number}", label=f"{method}, published")
    ticks = sorted({row["labels"] for row in done})
    axes.set(xscale="log", xlabel="labelled tiles", ylabel="accuracy, %")
    axes.set_xticks(ticks, [str(each) for each in ticks])
    axes.minorticks_off()
    _legend(axes)
    return _finish(figure)


def confusions(matrices: Mapping[str, tuple[list[str], np.ndarray]]) -> str:
    """Side by side, as percent of each true class."""
    columns = 2 if len(matrices) == 4 else min(3, len(matrices))
    rows = -(-len(matrices) // columns)
    figure = Figure(figsize=(4.4 * columns, 4.4 * rows), layout="constrained")
    for number, (method, (names, counts)) in enumerate(matrices.items(), 1):
        axes, shares = figure.add_subplot(rows, columns, number), counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.imshow(shares**0.6, cmap="Purples", vmin=0, vmax=1)
        axes.set(title=method, xlabel="predicted", ylabel="true")
        if len(names) <= 20:  # more would not be legible
            style: Any = {"fontsize": 8, "parse_math": False, "fontfamily": families_for("".join(names))}
            axes.set_xticks(range(len(names)), names, rotation=90, **style)
            axes.set_yticks(range(len(names)), names, **style)
            for row, column in np.argwhere(shares >= 0.005):
                colour = "white" if shares[row, column] > 0.45 else "black"
                axes.text(
                    column, row, f"{100 * shares[row, column]:.0f}", ha="center", va="center", color=colour, size=8
                )
    return _finish(figure)
