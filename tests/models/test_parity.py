"""Against timm and PyTorch in float64: see tests/reference/make_expected.py."""

import functools

import jax
import numpy as np
import pytest

from jaxkd import load_config, models
from jaxkd.data.views import Views
from jaxkd.methods import METHODS
from jaxkd.methods.base import Batch
from jaxkd.models import weights
from jaxkd.models.convolution import compiler_options
from jaxkd.training import step
from tests.reference import cases, porting

EXPECTED = np.load(cases.EXPECTED)
jit = functools.partial(jax.jit, compiler_options=compiler_options())


@pytest.mark.parametrize(
    "name", [*(pytest.param(name, marks=pytest.mark.pretrained) for name in cases.PRETRAINED), *cases.SEEDED]
)
def test_logits_match_timm_at_even_and_odd_sizes(name):
    network = models.build(name, 1000)
    tensors = (
        porting.pretrained_tensors(name) if name in cases.PRETRAINED else porting.seeded_tensors(network)
    )
    variables = weights.port(weights.shapes(network), tensors, name)
    for size, expected in zip(cases.SIZES, EXPECTED[f"logits/{name}"], strict=True):
        logits = jit(network.apply)(variables, network.normalise(cases.pixels("logits", 1, *size), "float32"))
        print(name, size, "largest difference", np.abs(logits[0] - expected).max())
        np.testing.assert_allclose(logits[0], expected, atol=1e-3)


@pytest.mark.pretrained
@pytest.mark.parametrize(("name", "crops"), cases.STEPS.items())
def test_a_whole_step_matches_pytorch(name, crops):
    network = models.build(name, cases.CLASSES)
    head = {
        key: each
        for key, each in porting.seeded_tensors(network).items()
        if key.startswith(network.head_name)
    }
    variables = weights.port(weights.shapes(network), porting.pretrained_tensors(name) | head, name)
    config = load_config("kather16")
    recipe = step.Recipe(
        METHODS["kdctcnet"], (network, (96, 96)), None, Views(**config.views), "float32", "sgd", True
    )
    batch = Batch(cases.pixels("global", 8, 96, 96), cases.pixels("local", crops, 8, 64, 64), cases.LABELS)
    key = jax.random.key(0)

    @jit
    def both(*arguments):
        return step.gradients(recipe, *arguments)[0], *step.update(recipe, *arguments)

    before = step.initial_state(recipe, variables, None, key)
    gradients, after, measured = both(
        before, None, batch, key, step.settings_at(config, 0, tiles_per_class=20)
    )

    assert measured["loss"] == pytest.approx(EXPECTED[f"step/{name}/loss"], rel=1e-4)
    changes = jax.tree.map(np.subtract, after.params, before.params)
    # A ReLU that rounding tips the other way moves a gradient by about a percent, in PyTorch's float32 too.
    for kind, found, tolerance in (
        ("stats", after.stats, 1e-4),
        ("gradients", gradients["network"], 0.03),
        ("changes", changes["network"], 0.03),
    ):
        expected = EXPECTED[f"step/{name}/{kind}"]
        scale = expected[:, :1] + 1e-2 * np.median(expected[:, 0])
        errors = np.abs(cases.summary(porting.as_torch({"": found})) - expected) / scale
        print(name, kind, "relative error: median", np.median(errors), "largest", errors.max())
        assert errors.max() < 3 * tolerance and np.median(errors) < tolerance / 3, kind


def test_resnext29_has_the_specified_size():
    parameters = weights.shapes(models.build("resnext29_8x64d", 100))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(parameters)) == 34_518_948
