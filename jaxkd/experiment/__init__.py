"""From a config to a plan of phases, and the runs, folds and sweeps that carry it out."""
