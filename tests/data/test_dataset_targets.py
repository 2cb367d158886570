import dataclasses

import numpy as np

import jaxkd
from jaxkd.data.gathering import gather
from jaxkd.experiment.plan import plan


def test_a_tile_set_aside_as_unlabelled_gives_its_class_to_nothing():
    whole = gather(plan(jaxkd.load_config("demo")).data, 32)
    hidden = np.arange(len(whole.sides)) % 2 == 1
    targets = dataclasses.replace(whole, sides=np.where(hidden, "unlabelled", "train")).targets
    assert (targets[hidden] == -1).all()
    assert (targets[~hidden] == whole.targets[~hidden]).all()
    assert targets.dtype == np.int32
