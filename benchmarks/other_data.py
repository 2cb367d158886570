"""The table of `fewshot` on every data set, beside a linear probe of ResNet-50's pooled features on the same labels.

python -m benchmarks.other_data KATHER SPLITS [--lab CRC_VAL_TILES] [--polyps FOLDER] [--bach PHOTOS]

It uses the documented interface alone, so PYTHONPATH can point it at an earlier release.
"""

import argparse
import csv
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxkd

# For each of CRC-VAL-HE-7K's classes, those of Kather-2016 that count as right.
RIGHT = {"TUM": "TUMOR", "NORM": "MUCOSA", "LYM": "LYMPHO", "STR": "STROMA COMPLEX", "MUS": "STROMA"}
RIGHT |= {"MUC": "DEBRIS", "DEB": "DEBRIS", "ADI": "ADIPOSE EMPTY"}
Classify = Callable[[np.ndarray], list[str]]


def read(paths: list) -> np.ndarray:
    return np.stack([Image.open(path).convert("RGB") for path in paths])


def probe(tiles: np.ndarray, labels: list[str], side: int) -> Classify:
    import timm
    import torch

    network = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).eval().bfloat16()
    mean, std = (255 * torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))

    @torch.no_grad()
    def embed(images: np.ndarray) -> np.ndarray:
        batches = (torch.from_numpy(images[n : n + 16]).permute(0, 3, 1, 2).float() for n in range(0, len(images), 16))
        size = [round(each * side / images.shape[2]) for each in images.shape[1:3]]
        resized = (torch.nn.functional.interpolate(each, size, mode="bilinear", antialias=True) for each in batches)
        return np.vstack([network(((each - mean) / std).bfloat16()).float().numpy() for each in resized])

    fitted = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(embed(tiles), labels)
    return lambda images: fitted.predict(embed(images)).tolist()


def models(keys: dict, side: int, with_probe: bool) -> tuple[list[Classify], np.ndarray, list[str]]:
    """Each model of one run's labels, and that run's test tiles with theirs."""
    with tempfile.TemporaryDirectory() as workdir:
        jaxkd.train(jaxkd.load_config("fewshot", keys), workdir)
        model, rows = jaxkd.load(workdir), list(csv.DictReader(Path(workdir, "split.csv").read_text().splitlines()))
    train, test = ([row for row in rows if row["split"] == side] for side in ("train", "test"))
    found = [model.classify]
    if with_probe:
        found.append(probe(read([row["path"] for row in train]), [row["label"] for row in train], side))
    return found, read([row["path"] for row in test]), [row["label"] for row in test]


def recalls(right: list[bool], labels: list[str]) -> dict[str, float]:
    return {name: np.mean(list(itertools.compress(right, np.equal(labels, name)))) for name in sorted(set(labels))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kather", "splits", "--lab", "--polyps", "--bach"):
        parser.add_argument(name)
    parser.add_argument("--no-probe", dest="probe", action="store_false")
    options, table = parser.parse_args(), dict[str, list[list[float]]]()

    def score(row: str, keys: dict, side: int) -> list[Classify]:
        found, tiles, labels = models(keys, side, options.probe)
        table.setdefault(row, []).append([np.mean(np.equal(each(tiles), labels)) for each in found])
        return found

    def on_the_other_lab(row: str, found: list[Classify]) -> None:
        paths = sorted(path for path in Path(options.lab).glob("*/*") if path.parent.name in RIGHT)
        tiles, labels = read(paths), [path.parent.name for path in paths]
        for how, seen in (("cut to 150 px", tiles[:, 37:187, 37:187]), ("resized", tiles)):
            answers = ([name.partition("_")[2] or "EMPTY" for name in each(seen)] for each in found)
            each = [
                recalls([a in RIGHT[b].split() for a, b in zip(own, labels, strict=True)], labels) for own in answers
            ]
            table.setdefault(f"Another lab, {how}, {row}", []).append([np.mean(list(own.values())) for own in each])
            table.setdefault(f"Another lab, {how}, {row}: tumour", []).append([own["TUM"] for own in each])

    for draw in (1, 2, 3):
        lists = {
            f"data.{side}_list": Path(options.splits, str(draw), f"{side}_{n}_sp{draw}.txt")
            for side, n in (("train", 10), ("test", 100))
        }
        found = score("Kather-2016, published lists", {"data.path": options.kather} | lists, 192)
        if options.lab:
            on_the_other_lab("published lists", found)
            drawn = {"data.path": options.kather, "data.per_class": 32, "data.test_share": 1 / 32, "seed": draw - 1}
            on_the_other_lab("drawn labels", models(drawn, 192, options.probe)[0])
        if options.bach:
            score(
                "BACH",
                {"data.path": options.bach, "data.test_share": 0.3, "model.input_size": 448, "seed": draw - 1},
                448,
            )
    if options.polyps:
        score(
            "Polyps", {"data.path": Path(options.polyps, "train"), "data.test_path": Path(options.polyps, "test")}, 224
        )
    for row, runs in table.items():
        print(row, *(f"{100 * each:.1f}" for each in np.mean(runs, 0)), sep=" | ")


if __name__ == "__main__":
    main()
