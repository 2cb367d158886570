"""Every rewrite for the CPU, against XLA's own convolution."""

import jax
import numpy as np
import pytest

from jaxkd.models import convolution, layers


def value_and_gradients(function, *inputs):
    def run(*inputs):
        output, pull = jax.vjp(function, *inputs)
        return output, pull(np.random.default_rng(1).standard_normal(output.shape, np.float32))

    with jax.default_matmul_precision("highest"):
        return jax.tree.leaves(jax.jit(run, compiler_options=convolution.compiler_options())(*inputs))


def assert_matches_plain(function, *inputs):
    found = value_and_gradients(function, *inputs)
    with convolution.portable():
        expected = value_and_gradients(function, *inputs)
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4 * np.abs(plain).max())


@pytest.mark.parametrize("shape", [(8, 12), (7, 5), (1, 2)])
@pytest.mark.parametrize(
    ("size", "stride", "inputs", "outputs", "groups"),
    [
        (1, 1, 160, 128, 1),
        (1, 2, 128, 136, 1),
        (3, 1, 32, 40, 1),
        (3, 2, 16, 24, 1),
        (3, 1, 3, 8, 1),
        (7, 2, 3, 8, 1),
        (3, 1, 64, 64, 16),
        (3, 2, 64, 64, 16),
        (3, 1, 12, 12, 12),
        (5, 2, 12, 12, 12),
    ],
)
def test_values_and_gradients(shape, size, stride, inputs, outputs, groups):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, *shape, inputs), np.float32)
    kernel = random.standard_normal((size, size, inputs // groups, outputs), np.float32)
    assert_matches_plain(lambda x, kernel: convolution.convolve(x, kernel, stride), x, kernel)


@pytest.mark.parametrize("shape", [(8, 8), (7, 5)])
def test_max_pool_with_ties_and_negative_values(shape):
    x = np.random.default_rng(0).integers(-4, 0, (2, *shape, 3)).astype(np.float32)
    assert_matches_plain(convolution.max_pool, x)


def test_statistics_from_the_inputs_covariance_give_plain_batch_norm_and_its_gradients():
    random = np.random.default_rng(0)
    shapes = (4, 8, 8, 4), (1, 1, 4, 12), (12,), (12,), (4, 8, 8, 12)
    x, kernel, scale, bias, grad = (random.normal(1, 1, shape).astype(np.float32) for shape in shapes)
    assert convolution.widens_cheaply(x, kernel, 1) == (jax.default_backend() == "cpu")

    def plain(x, kernel, scale, bias):
        return jax.nn.standardize(x @ kernel[0, 0], (0, 1, 2), epsilon=1e-5) * scale + bias

    def ours(*given):
        return layers._normalise_from_input(*given)[0]

    def with_gradients(function):
        y, pull = jax.vjp(function, x, kernel, scale, bias)
        return y, *pull(grad)

    with jax.default_matmul_precision("float32"):
        for found, expected in zip(with_gradients(ours), with_gradients(plain), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
