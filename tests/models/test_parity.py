"""Against timm and PyTorch in float64: see tests/reference/make_expected.py."""

import functools
import json

import jax
import numpy as np
import pytest

from jaxkd.methods.base import Batch
from jaxkd.methods.registry import METHODS
from jaxkd.models import registry, weights
from jaxkd.models.convolution import compiler_options
from jaxkd.training import step
from tests.reference import cases, porting
from tests.support import lesson

EXPECTED = np.load(cases.EXPECTED)
jit = functools.partial(jax.jit, compiler_options=compiler_options())


@pytest.mark.parametrize(
    "name", [*(pytest.param(name, marks=pytest.mark.pretrained) for name in cases.PRETRAINED), *cases.SEEDED]
)
def test_logits_match_timm_at_even_and_odd_sizes(name):
    network = registry.build(name, 1000)
    tensors = porting.pretrained_tensors(name) if name in cases.PRETRAINED else porting.seeded_tensors(network)
    variables = weights.port(weights.shapes(network), tensors, name)
    for size, expected in zip(cases.SIZES, EXPECTED[f"logits/{name}"], strict=True):
        logits = jit(network.apply)(variables, network.normalise(cases.pixels("logits", 1, *size), "float32"))
        print(name, size, "largest difference", np.abs(logits[0] - expected).max())
        np.testing.assert_allclose(logits[0], expected, atol=1e-3)


@pytest.mark.pretrained
@pytest.mark.parametrize(("name", "crops"), cases.STEPS.items())
def test_a_whole_step_matches_pytorch(name, crops):
    network = registry.build(name, cases.CLASSES)
    head = {key: each for key, each in porting.seeded_tensors(network).items() if key.startswith(network.head_name)}
    variables = weights.port(weights.shapes(network), porting.pretrained_tensors(name) | head, name)
    config = lesson("kather16")
    recipe = step.Recipe(METHODS["kdctcnet"], step.Role(network, (96, 96)), None, config.views, "float32", "sgd", True)
    batch = Batch(cases.pixels("global", 8, 96, 96), cases.pixels("local", crops, 8, 64, 64), cases.LABELS)
    key = jax.random.key(0)

    @jit
    def both(*arguments):
        return step.gradients(recipe, *arguments)[0], *step.update(recipe, *arguments)

    before = step.initial_state(recipe, variables, None, key)
    gradients, after, measured = both(before, None, batch, key, step.settings_at(config, 0, tiles_per_class=20))

    assert measured["loss"] == pytest.approx(EXPECTED[f"step/{name}/loss"], rel=1e-4)
    changes = jax.tree.map(np.subtract, after.params, before.params)
    # Rounding tips a few ReLUs the other way: PyTorch in float32 is itself off by up to 0.11, at a median of 0.004.
    weight_lengths = cases.summary(porting.as_torch({"": before.params["network"]}))[:, :1]
    for kind, found, typical, largest, floor in (
        ("stats", after.stats, 1e-5, 1e-3, 0),
        ("gradients", gradients["network"], 0.015, 0.25, 0),
        ("changes", changes["network"], 0.015, 0.25, 1e-6 * weight_lengths),  # float32 weights drop smaller changes
    ):
        expected = EXPECTED[f"step/{name}/{kind}"]
        scale = expected[:, :1] + 1e-2 * np.median(expected[:, 0]) + floor
        errors = np.abs(cases.summary(porting.as_torch({"": found})) - expected) / scale
        print(name, kind, "relative error: median", np.median(errors), "largest", errors.max())
        assert np.median(errors) < typical and errors.max() < largest, kind


@pytest.mark.parametrize("name", cases.LAYOUTS)
def test_a_users_own_weights_load_in_either_librarys_layout(name, tmp_path):
    cases.write_weights(tmp_path, *json.loads(str(EXPECTED[f"layout/{name}/saved"])))
    architecture = "resnet" if "resnet" in name else "vit"
    options, variables = weights.starting_weights(architecture, 2, str(tmp_path), 0, "model.weights")
    network = registry.build(architecture, 2, **options)
    pooled = jit(lambda *given: network.apply(*given, method=lambda self, x: self.pool(self.features(x))))
    found = pooled(variables, network.normalise(cases.pixels("layout", 2, 32, 56), "float32"))
    np.testing.assert_allclose(found, EXPECTED[f"layout/{name}/pooled"], atol=1e-3)


@pytest.mark.pretrained
def test_dinov2_matches_transformers():
    options, variables = weights.starting_weights("dinov2_small", 2, "pretrained", 0, "model.weights")
    network = registry.build("dinov2_small", 2, **options)
    images = network.normalise(cases.pixels("dinov2", 1, 168, 126), "float32")
    blocks = jit(functools.partial(network.apply, method="texture"))(variables, images)
    np.testing.assert_allclose(
        np.hstack([each for place, each in enumerate(blocks) if place % 3 < 2])[0], EXPECTED["dinov2"], atol=1e-3
    )


def test_resnext29_has_the_specified_size():
    parameters = weights.shapes(registry.build("resnext29_8x64d", 100))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(parameters)) == 34_518_948
