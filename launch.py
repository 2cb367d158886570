"""Trains, scores and reports: python launch.py --config=configs/kather16.py [--config.KEY=VALUE ...]"""

import sys

from jaxkd.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
