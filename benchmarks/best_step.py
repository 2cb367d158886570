"""What picking the best of a run's test scores would add, as KD-CTCNet's authors do. For that comparison only.

python -m benchmarks.best_step WORKDIR TILES TRAIN_LIST TEST_LIST [--config.KEY=VALUE ...]
"""

import sys
from pathlib import Path

import jaxkd
from jaxkd.cli.options import overrides
from jaxkd.data.lists import listed
from jaxkd.data.sources import find_tiles
from jaxkd.support.tables import write_table
from jaxkd.training.logs import read_log


def main(workdir: str, source: str, train_list: str, test_list: str, *flags: str) -> None:
    """The test tiles go in as validation tiles, since those are scored at each checkpoint."""
    tiles, table = find_tiles(source), Path(workdir, "tiles.csv")
    sides = {"train": listed(tiles, train_list), "validation": listed(tiles, test_list)}
    rows = ([tiles[row].path, tiles[row].label, side] for side, own in sides.items() for row in own)
    write_table(table, ["path", "label", "split"], rows)
    for method in ("finetune", "kdctcnet"):
        keys = overrides(list(flags)) | {"data.path": table, "method": method, "train.checkpoint_every": 200}
        jaxkd.train(jaxkd.load_config("kather16", keys), Path(workdir, method))
        scores = [
            100 * row["validation_accuracy"] for row in read_log(Path(workdir, method)) if "validation_accuracy" in row
        ]
        print(
            f"{method}: last {scores[-1]:.2f}, best {max(scores):.2f};", *(f"{each:.2f}" for each in scores), flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
