"""A sweep's tables and page, from whichever of its cells have finished."""

import collections
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxkd.evaluation import metrics, plots
from jaxkd.evaluation.pages import page
from jaxkd.experiment.sweeps.cells import Cell
from jaxkd.experiment.sweeps.published import beside
from jaxkd.support import guard
from jaxkd.support.files import read_json, read_text, write_text
from jaxkd.support.tables import read_table, write_table

Row = dict[str, Any]
Table = list[list[str]]  # with its header
_OUTPUTS = ("table.csv", "differences.csv", "table.md", "table.tex", "accuracy.png", "confusion.png", "sweep.html")
_FIGURE_3 = 20  # the percent at which the paper shows its confusion matrices


def check_outputs(workdir: Path) -> None:
    outputs = [workdir / name for name in _OUTPUTS]
    unrecorded = (workdir / "sweep.html").exists() and not guard.has_record(workdir / "sweep.html")
    if unrecorded and (workdir / "cells").is_dir():  # up to 0.3.0, sweeps kept no records
        guard.adopt(*outputs)
    guard.check(*outputs)


def summarise(config: ConfigDict, cells: Sequence[Cell], workdir: Path) -> list[Row]:
    def write(name: str, writer: Callable[..., object], *contents: object) -> None:
        with guard.output(workdir / name) as draft:
            writer(draft, *contents)

    with guard.locked(workdir):  # other machines write these files too
        failed = {cell: read_text(cell.failure).strip() for cell in cells if cell.failure.exists()}
        results = {cell: read_json(cell.run / "results.json") for cell in cells if cell.finished}
        published = beside(config, [(cell.percent, each) for cell, each in results.items()])
        rows, differences = _rows(cells, results, failed, published), _differences(cells, results)
        table, paired = _table(rows), _paired_table(differences)
        write("table.csv", write_table, list(rows[0]), (list(row.values()) for row in rows))
        write("differences.csv", write_table, _DIFFERENCES, (list(row.values()) for row in differences))
        write("table.md", write_text, "\n".join(map(_markdown, [table, paired] if differences else [table])))
        write("table.tex", write_text, _latex(table))
        percent, matrices = _confusions(results)
        curves, confusions = (plots.against_labels(rows), plots.confusions(matrices)) if results else (None, None)
        for name, url in (("accuracy.png", curves), ("confusion.png", confusions)):
            if url:
                write(name, Path.write_bytes, plots.png_of(url))
        told = {"table": table, "paired": paired, "failed": failed, "notes": _notes(results), "percent": percent}
        write("sweep.html", write_text, page("sweep.html", curves=curves, confusions=confusions, **told))
    return rows


def _notes(results: dict[Cell, Row]) -> list[str]:
    """The cells' own, such as whether test and training tiles share slides."""
    notes = list(dict.fromkeys(note for each in results.values() for note in each["notes"]))
    if len({each.get("version") for each in results.values()}) > 1:
        notes.append("Its cells were run by different versions of jaxkd, whose methods may differ: see the changelog.")
    tested = {cell.seed: frozenset(_outcomes(cell)) for cell in {cell.seed: cell for cell in results}.values()}
    if len(tested) > len(set(tested.values())) == 1:
        notes.append("Every seed is scored on the same tiles, so the deviation is of training alone.")
    return notes


def _rows(
    cells: Sequence[Cell], results: dict[Cell, Row], failed: dict[Cell, str], published: dict[str, dict[str, float]]
) -> list[Row]:
    together, rows = collections.defaultdict(list), []
    for cell in cells:
        together[cell.method, cell.percent].append(cell)
    for (method, percent), own in together.items():
        done = [results[cell] for cell in own if cell in results]
        scores = [100 * each["accuracy"] for each in done]
        rows.append(
            {
                "method": method,
                "percent": percent,
                "labels": round(statistics.mean(each["tiles"]["train"] for each in done)) if done else None,
                "accuracy": round(statistics.mean(scores), 2) if done else None,
                "deviation": round(statistics.stdev(scores), 2) if len(done) > 1 else None,
                "published": published.get(method, {}).get(percent),
                "finished": len(done),
                "failed": sum(cell in failed for cell in own),
                "not_run": sum(cell not in results and cell not in failed for cell in own),
            }
        )
    return rows


def _table(rows: list[Row]) -> Table:
    def text(row: Row) -> str:
        score = " ± ".join(f"{row[key]:.2f}" for key in ("accuracy", "deviation") if row[key] is not None)
        lacking = [(row[key], key.replace("_", " ")) for key in ("failed", "not_run") if row[key]]
        if not score and len(lacking) == 1:
            return lacking[0][1]
        counts = ", ".join(f"{count} {word}" for count, word in lacking)
        return f"{score} ({counts})".strip() if counts else score

    labels = {row["percent"]: "" for row in rows}
    labels |= {row["percent"]: f" ({row['labels']} labels)" for row in rows if row["labels"]}
    table = [["Accuracy, %", *(f"{percent}%{count}" for percent, count in labels.items())]]
    for method in dict.fromkeys(row["method"] for row in rows):
        own = [row for row in rows if row["method"] == method]
        table.append([method, *map(text, own)])
        if any(row["published"] for row in own):
            table.append([f"{method}, published", *(f"{row['published'] or '–'}" for row in own)])
    return table


_DIFFERENCES = ["method", "against", "percent", "pairs", "difference", "over", "low", "high", "seeds_low", "seeds_high"]


def _outcomes(cell: Cell) -> dict[str, tuple[bool, str]]:
    """For each scored tile, by its pixels: whether it was right, and its group."""
    split = {row["path"]: row for _, row in read_table(cell.run / "split.csv")}
    scored = ((row, split[row["path"]]) for _, row in read_table(cell.run / "predictions.csv"))
    return {told["pixels"]: (row["label"] == row["predicted"], told["group"]) for row, told in scored}


def _differences(cells: Sequence[Cell], results: dict[Cell, Row]) -> list[Row]:
    """Each method less the first, on the same training and test tiles."""
    baselines = {(cell.percent, cell.seed): _outcomes(cell) for cell in results if cell.method == cells[0].method}
    gains, rows = collections.defaultdict(list), []
    for cell in results:
        if cell.method != cells[0].method and (theirs := baselines.get((cell.percent, cell.seed))):
            own = _outcomes(cell)
            shared = [key for key in own if key in theirs]
            gains[cell.method, cell.percent].append([(own[k][0] - theirs[k][0], k, own[k][1]) for k in shared])
    for (method, percent), pairs in gains.items():
        values, tiles, groups = map(np.array, zip(*(each for pair in pairs for each in pair), strict=True))
        by_seed = np.array([np.mean([each[0] for each in pair]) for pair in pairs])
        weights = np.concatenate([np.full(len(pair), 1 / len(pair)) for pair in pairs])
        over, units = ("groups", groups) if len(set(groups)) > 1 else ("tiles", tiles)
        ends = [*metrics.mean_interval(values, units, weights), *metrics.mean_interval(by_seed)]
        points = [None if each is None else round(100 * float(each), 2) for each in (by_seed.mean(), *ends)]
        figures = method, cells[0].method, percent, len(pairs), points[0], over, *points[1:]
        rows.append(dict(zip(_DIFFERENCES, figures, strict=True)))
    return rows


def _paired_table(differences: list[Row]) -> Table:
    def span(low: float | None, high: float | None) -> str:
        return "–" if low is None else f"{low:+.2f} to {high:+.2f}"

    return [["Paired", "Labels", "Pairs", "Difference", "95%, over the test set", "95%, over seeds"]] + [
        [
            f"{row['method']} − {row['against']}",
            f"{row['percent']}%",
            str(row["pairs"]),
            f"{row['difference']:+.2f}",
            f"{span(row['low'], row['high'])} ({row['over']})",
            span(row["seeds_low"], row["seeds_high"]),
        ]
        for row in differences
    ]


def _confusions(results: dict[Cell, Row]) -> tuple[str, dict[str, tuple[list[str], np.ndarray]]]:
    """Each method's counts, summed over the seeds, at the percent that has most methods and is nearest the paper's."""

    def rank(percent: str) -> tuple[int, float]:
        return -len({cell.method for cell in results if cell.percent == percent}), abs(float(percent) - _FIGURE_3)

    percent = min((cell.percent for cell in results), key=rank, default="")
    chosen = {cell: each["confusion"] for cell, each in results.items() if cell.percent == percent}
    names = sorted({name for each in chosen.values() for name in each["classes"]})
    summed = {cell.method: (names, np.zeros((len(names), len(names)), int)) for cell in chosen}
    for cell, each in chosen.items():
        places = [names.index(name) for name in each["classes"]]
        summed[cell.method][1][np.ix_(places, places)] += each["counts"]
    return percent, summed


def _markdown(table: Table) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [table[0], ["---"] * len(table[0]), *table[1:]])


def _latex(table: Table) -> str:
    header, *body = (
        re.sub("([%_])", r"\\\1", " & ".join(row)).replace("±", r"$\pm$").replace("–", "--") for row in table
    )
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\hline", rf"{header} \\", r"\hline"]
    return "\n".join([*lines, *(rf"{row} \\" for row in body), r"\hline", r"\end{tabular}", ""])
