import re
import subprocess
import sys

import pytest

from jaxkd import load_config
from jaxkd.cli.options import overrides
from jaxkd.config import defaults
from jaxkd.config.loading import as_stored, for_phase, shipped
from jaxkd.experiment.plan import plan
from jaxkd.support.trees import flatten
from jaxkd.training.optimizer import learning_rate
from tests.support import ROOT


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_config_is_valid_and_train_steps_reaches_every_phase(name):
    assert all(phase.steps <= 3 for phase in plan(load_config(name, {"train.steps": 3})).phases)


def test_overrides_take_the_keys_type():
    words = "--config.train.weight_decay=1e-4 --config.data.mpp=0.5 --config.data.split_seed=None"
    words += " --config.train.steps 1e3 --noconfig.views.flips"
    words += " --config.views.quarter_turns --config.data.path=007 --config.train.decay_at=(0.5,)"
    config = load_config("kather16", overrides([*words.split(), "--config.phases.2.alpha=0"]))
    assert (config.train.weight_decay, config.data.mpp, config.data.split_seed) == (1e-4, 0.5, None)
    assert (config.train.steps, config.data.path, config.train.decay_at) == (1000, "007", (0.5,))
    assert config.views.quarter_turns and not config.views.flips
    assert (for_phase(config, 1).loss.alpha, for_phase(config, 2, alpha=0.6).loss.alpha) == (0.95, 0)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--config.train.step=5", "Did you mean train.steps?"),
        ("--config.steps=5", "Did you mean train.steps?"),
        ("--config.phases.1.alhpa=1", "Did you mean phases.1.alpha?"),
        ("--config.phases.7.alpha=1", "no phase 7"),
        ("--config.train.steps=1.5", "a whole number"),
        ("--config.data.fraction=10", "up to 1"),
        ("--config.train.learning_rate=inf", "train.learning_rate is inf"),
        ("--config.train.dtype=half", "one of auto, bfloat16, float32"),
        ("--config.data.group_by=(", "not a regular expression"),
        ("--config.model.name=resnet5", "Did you mean resnet50?"),
        ("--config.method=kd", "Set teacher.name"),
        ("--config=kather", "Did you mean kather1"),
        ("--config=absent.py", "no config file"),
        ("--steps=5", "--config.KEY=VALUE"),
    ],
)
def test_a_mistake_is_refused_with_its_mend(refused, tmp_path, flag, words):
    assert words in refused("train", "--config=demo", f"--workdir={tmp_path}", flag)
    assert not list(tmp_path.iterdir())


def test_a_mistyped_key_in_a_config_file(refused, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("from jaxkd import load_config\ndef get_config():\n c = load_config('demo')\n c.train.step = 1")
    assert 'Did you mean "steps"' in refused("train", f"--config={file}")


def test_the_papers_schedules():
    first = load_config("kather16").train
    rates = [learning_rate(first, step) for step in (0, 499, 500, 750, 900, 950)]
    assert rates == pytest.approx([1e-2, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
    second, epoch = load_config("bach_paper").train, 35
    rates = [learning_rate(second, step) for step in (0, epoch, 60 * epoch, 120 * epoch, 160 * epoch)]
    assert second.steps == 200 * epoch and rates == pytest.approx([0.1 / epoch, 0.1, 0.02, 0.004, 0.0008])


def test_every_key_is_in_the_manual():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "config.md").read_text(encoding="utf-8")))
    assert set(flatten(as_stored(defaults()), ".")) - documented == set()


def test_importing_and_help_leave_jax_alone():
    code = "import sys, jaxkd.cli; jaxkd.cli.main([]); assert 'jax' not in sys.modules"
    assert "train" in subprocess.check_output([sys.executable, "-c", code], text=True)
