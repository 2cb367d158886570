"""Each loss against a calculation in NumPy and SciPy, from the networks' own logits."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, rel_entr, softmax
from sklearn.metrics import log_loss

from jaxkd.methods import losses
from jaxkd.methods.base import Batch, Bound, Models
from jaxkd.methods.registry import METHODS
from jaxkd.models import registry, weights
from jaxkd.training.step import settings_at
from tests.reference import cases, porting
from tests.support import lesson

KEY, LABELS, SIZE = jax.random.key(0), cases.LABELS, (24, 24)
BATCH = Batch(cases.pixels("global", 8, *SIZE), cases.pixels("local", 3, 8, 16, 16), LABELS)
SETTINGS = settings_at(lesson("demo"), 0, tiles_per_class=20)


def bound(name, train, size=SIZE):
    network = registry.build(name, cases.CLASSES)
    variables = weights.port(weights.shapes(network), porting.seeded_tensors(network), name)
    return Bound(network, size, jnp.float32, variables, train)


def logits(model, pixels):
    def run(images):
        return model.network.apply(model.variables, images, model.train, mutable="batch_stats")[0]

    return np.asarray(jax.jit(run)(model.inputs(pixels)), float)


@pytest.fixture(scope="module")
def pair():
    return Models(bound("tiny", train=True), bound("wider", train=False), {})


def loss(name, pair, batch=BATCH, **settings):
    return float(jax.jit(lambda: METHODS[name].loss(pair, batch, KEY, SETTINGS | settings).loss)())


def entropy(scores):
    return log_loss(LABELS, softmax(scores, 1))


def distilled(student, teacher):
    divergence = rel_entr(softmax(teacher / 20, 1), softmax(student / 20, 1)).sum(1).mean()
    return 0.05 * entropy(student) + 0.95 * 20**2 * divergence


def test_finetune_and_label_smoothing(pair):
    student = logits(pair.student, BATCH.global_view)
    assert loss("finetune", pair) == pytest.approx(entropy(student), 1e-4)
    targets = np.where(np.eye(5)[LABELS], 0.9, 0.1 / 4)
    assert loss("label_smoothing", pair) == pytest.approx(-(targets * log_softmax(student, 1)).sum() / 8, 1e-4)


def test_distillation_from_a_real_and_a_virtual_teacher(pair):
    student, teacher = (logits(model, BATCH.global_view) for model in pair[:2])
    assert loss("kd", pair, BATCH._replace(teacher_logits=teacher)) == pytest.approx(distilled(student, teacher), 1e-3)
    virtual = np.log(np.where(np.eye(5)[LABELS], 0.99, 0.01 / 4))
    assert loss("virtual_teacher", pair) == pytest.approx(distilled(student, virtual), 1e-3)


def maps_of(model):
    def run(images):
        return model.network.apply(model.variables, images, model.train, method="features", mutable="batch_stats")[0]

    return np.asarray(jax.jit(run)(model.inputs(BATCH.global_view)))


def standardised(maps):
    variance = maps.var((0, 1, 2))
    return (maps - maps.mean((0, 1, 2))) / np.sqrt(variance + variance.mean() / 100)


@pytest.mark.parametrize(("field", "seen"), [(1, slice(None)), (1 / 3, slice(2, 4))])
def test_hints_add_the_error_in_predicting_the_teachers_maps_where_it_looks(pair, field, seen):
    own, theirs = maps_of(pair.student)[:, seen, seen], maps_of(pair.teacher)[:, seen, seen]
    (name,) = METHODS["hints"].own(pair, KEY)
    projection = np.random.default_rng(0).normal(0, 0.02, (own.shape[-1], theirs.shape[-1])).astype(np.float32)
    models = Models(pair.student, dataclasses.replace(pair.teacher, field=(field, field)), {name: projection})
    error = np.mean((32 / len(projection) ** 0.5 * standardised(own) @ projection - standardised(theirs)) ** 2)
    expected = entropy(logits(pair.student, BATCH.global_view)) + 50 * error
    found = loss("hints", models, BATCH._replace(teacher_maps=theirs), hint_weight=50.0)
    assert found == pytest.approx(expected, 1e-3)


def test_a_transformers_hints_lie_where_their_patches_do():
    network = registry.build("vit", 2, width=8, depth=0, heads=1, hidden=8, patch=4, grid=2, registers=3)
    pixels = np.zeros((2, 8, 12, 3), np.float32)
    pixels[1, 4:, :4] = 255
    model = Bound(network, (8, 12), jnp.float32, network.init(KEY, pixels), train=False)
    grid = model.grid(model.stage_maps(pixels)[0][-1])
    assert grid.shape == (2, 2, 3, 8) and np.argwhere((grid[0] != grid[1]).any(-1)).tolist() == [[1, 0]]


@pytest.mark.parametrize(("tiles_per_class", "gamma"), [(20, 2), (21, 0)])
def test_kdctcnet_with_three_crops(pair, tiles_per_class, gamma):
    whole = logits(pair.student, BATCH.global_view)
    agreed = np.array([softmax(logits(pair.student, view), 1)[range(8), whole.argmax(1)] for view in BATCH.local_views])
    expected = entropy(whole) / 2 + 0.1 / 2 * np.mean(-((1 - agreed) ** gamma) * np.log(agreed))
    assert loss("kdctcnet", pair, **settings_at(lesson("demo"), 0, tiles_per_class)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0])
def test_focal_loss_has_a_finite_gradient_at_a_logit_of_30(gamma):
    gradient = jax.grad(lambda scores: losses.focal(scores, np.array([0, 1]), jnp.array(gamma)).sum())
    np.testing.assert_allclose(gradient(jnp.array([[30.0, 0], [30, 0]])), [[0, 0], [1, -1]], atol=1e-6)


def test_hybrid_blocks_go_from_the_teachers_stages_to_the_students(pair):
    adapters = METHODS["hybrid"].own(pair, KEY)
    student, teacher, _ = pair = pair._replace(own=adapters)
    assert loss("hybrid", pair, progress=1.0) == pytest.approx(entropy(logits(student, BATCH.global_view)), 1e-4)
    maps = teacher.network.apply(teacher.variables, teacher.inputs(BATCH.global_view), method="features")
    head = student.variables["params"]["fc"]
    lent = np.asarray(maps.mean((1, 2)) @ adapters["from0"] @ head["kernel"] + head["bias"], float)
    assert loss("hybrid", pair, hybrid_start=0.0) == pytest.approx(entropy(lent), 1e-4)


@pytest.mark.parametrize("names", [("mobilenet_v3_small", "resnext29_8x64d"), ("resnext29_8x64d", "resnet18")])
def test_hybrid_blocks_join_unlike_networks(names):
    def shaped(student, teacher):
        bounds = (
            Bound(networks[0], SIZE, jnp.bfloat16, student, True),
            Bound(networks[1], (32, 32), jnp.bfloat16, teacher, False),
        )
        pair = Models(*bounds, METHODS["hybrid"].own(Models(*bounds, {}), KEY))
        return METHODS["hybrid"].loss(pair, BATCH, KEY, SETTINGS)

    networks = [registry.build(name, cases.CLASSES) for name in names]
    outcome = jax.eval_shape(shaped, *map(weights.shapes, networks))
    assert outcome.loss.dtype == jnp.float32 and outcome.measured["student_stages"].shape == (networks[0].stages,)


def test_hybrid_blocks_pair_equal_strides_where_the_teacher_ends_early():
    networks = [registry.build(name, 2) for name in ("mobilenet_v2", "resnext50_cut")]

    def adapters(*variables):
        bounds = (Bound(each, (64, 64), jnp.float32, own, False) for each, own in zip(networks, variables, strict=True))
        return METHODS["hybrid"].own(Models(*bounds, {}), KEY)

    found = jax.eval_shape(adapters, *map(weights.shapes, networks))
    leaving = {name: each.shape for name, each in found.items() if name.startswith("from")}
    assert leaving == {"from0": (256, 24), "from1": (512, 32), "from2": (1024, 96)}


def test_sampling_swaps_about_half_of_the_tiles_for_crops(pair, monkeypatch):
    monkeypatch.setitem(METHODS["sampling"].loss.__globals__, "finetune", lambda models, batch, *_: batch.global_view)
    batch = Batch(np.zeros((400, 2, 2, 3)), None, np.zeros(400, int), np.ones((400, 2, 2, 3)))
    swapped = METHODS["sampling"].loss(pair, batch, KEY, SETTINGS).mean((1, 2, 3))
    assert set(swapped.tolist()) == {0, 1} and swapped.mean() == pytest.approx(0.5, abs=0.08)


def test_sam_matches_its_attention_to_the_true_classs_activation_map(pair):
    own, student = METHODS["sam"].own(pair, KEY), pair.student
    maps = np.asarray(jax.jit(lambda: student.apply("features", student.inputs(BATCH.global_view))[0])(), float)
    activation = np.einsum("nhwc,cn->nhw", maps, student.variables["params"]["fc"]["kernel"][:, LABELS]).clip(0)
    mixed = (maps @ own["kernel"]).reshape(8, -1, 16)
    attention = ((mixed - mixed.mean((0, 1))) / np.sqrt(mixed.var((0, 1)) + 1e-5)).max(-1)
    divergence = rel_entr(softmax(activation.reshape(8, -1) / 0.4, 1), softmax(attention / 0.4, 1)).sum()
    expected = entropy(logits(student, BATCH.global_view)) + 0.01 * divergence
    assert loss("sam", pair._replace(own=own)) == pytest.approx(expected, rel=1e-4) and divergence > 1
