import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxkd.methods.registry import METHODS
from jaxkd.models import registry, weights
from jaxkd.models.convolution import portable
from jaxkd.training import step
from tests.support import lesson


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small"])
def test_the_bfloat16_step_lowers_for_a_gpu_and_a_tpu_and_keeps_float32_state(name):
    config, network, key = lesson("kather16", **{"views.local_count": 2}), registry.build(name, 3), jax.random.key(0)
    recipe = step.Recipe(
        METHODS["kdctcnet"], step.Role(network, (48, 48)), None, config.views, jnp.bfloat16, "sgd", True
    )
    variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), weights.shapes(network))
    state = step.initial_state(recipe, variables, None, key)
    batch = np.zeros((4, 40, 40, 3), np.uint8), np.zeros(4, np.int32)
    with portable():
        export = jax.export.export(jax.jit(functools.partial(step.train_step, recipe)), platforms=["cuda", "tpu"])
        exported = export(state, None, *batch, None, key, 0, step.settings_at(config, 0, 1))
    convolutions = [line for line in exported.mlir_module().splitlines() if "stablehlo.convolution" in line]
    assert sum("xbf16>" in line for line in convolutions) > 0.9 * len(convolutions) > 0
    assert {each.dtype for each in exported.out_avals} == {np.dtype("float32")}
