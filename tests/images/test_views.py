import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from jaxkd.config import defaults
from jaxkd.images.resample import resize
from jaxkd.images.resize import conform
from jaxkd.images.restaining import restain
from jaxkd.images.views import Views, turn_and_zoom
from tests.support import image

VIEWS, KEY = Views(**defaults().views), jax.random.key(0)


def pillows(pixels, size):
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, -1, 0))
    return np.dstack([plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes])


@pytest.mark.parametrize("size", [(12, 16), (51, 68), (29, 39)])
def test_the_device_and_the_host_resize_as_pillow_does(size):
    pixels = image(0, size=(30, 40))
    np.testing.assert_allclose(resize(pixels, size), pillows(pixels, size), atol=1e-3)
    np.testing.assert_allclose(conform(pixels, size), pillows(pixels, size), atol=0.501)


@given(st.integers(1, 70), st.integers(1, 70))
def test_any_size_conforms(height, width):
    assert (conform(np.full((height, width, 3), 77, np.uint8), (12, 16)) == np.full((12, 16, 3), 77)).all()


def test_another_shape_is_turned_or_mirrored_and_not_squashed():
    pixels = image(0, size=(16, 12))
    assert np.array_equal(conform(pixels, (12, 16)), np.rot90(pixels))
    assert np.array_equal(conform(pixels, (16, 16))[:, :12], pixels)


def test_crops_are_squares_of_the_stated_sizes_from_anywhere():
    ramps = np.dstack([*np.indices((150, 200)), np.zeros((150, 200))]).astype(np.uint8)
    views = dataclasses.replace(VIEWS, local_count=3, local_size=16)
    crops = np.asarray(jax.jit(views.local)(KEY, np.stack([ramps] * 80))).reshape(-1, 16, 16, 3)
    down, across = (crops[:, 12, 12, :2] - crops[:, 4, 4, :2]).T * 2 / 150  # a ramp's slope gives the side
    np.testing.assert_allclose(np.abs(down), np.abs(across), atol=0.005)
    np.testing.assert_allclose(np.quantile(np.abs(down), [0, 0.5, 1]), [0.1, 0.3, 0.5], atol=0.035)
    assert len(set(zip(down > 0, across > 0, strict=True))) == 4
    assert crops[..., :2].min() < 3 and crops[..., 0].max() > 146 and crops[..., 1].max() > 196


@pytest.mark.parametrize(("size", "poses"), [((6, 6), 8), ((6, 8), 4)])
def test_quarter_turns_keep_the_shape(size, poses):
    views, pixels = dataclasses.replace(VIEWS, quarter_turns=True), image(0, size=size)
    seen = {each.tobytes() for each in np.asarray(views.whole(KEY, np.stack([pixels] * 99), size), np.uint8)}
    every = {np.rot90(each, turns).tobytes() for each in (pixels, pixels[::-1]) for turns in range(4)}
    assert len(seen) == poses and seen <= every


def test_rotation_and_zoom_match_scipy():
    pixels = image(0, size=(20, 30)).astype(np.float32)
    turned = ndimage.rotate(pixels, 25, reshape=False, order=1, mode="mirror")
    np.testing.assert_allclose(turn_and_zoom(pixels, np.radians(25), 1.0), turned, atol=1e-2)
    zoomed = ndimage.affine_transform(pixels, [0.5, 0.5, 1], [19 / 4, 29 / 4, 0], order=1)
    np.testing.assert_allclose(turn_and_zoom(pixels, 0.0, 2.0), zoomed, atol=1e-2)


def test_intensity_shifts_a_whole_tile_within_its_bounds():
    shifted = dataclasses.replace(VIEWS, intensity=0.1).whole(KEY, np.full((200, 4, 4, 3), 100, np.uint8), (4, 4))
    assert not np.ptp(shifted, (1, 2, 3)).any()
    np.testing.assert_allclose([shifted.min(), shifted.max()], [74.5, 125.5], atol=2)


def test_a_share_of_the_views_is_restained_as_on_the_host():
    tiles = np.stack([image(0)] * 200)
    seen = np.asarray(dataclasses.replace(VIEWS, flips=False, restaining=0.25).whole(KEY, tiles, (24, 24)))
    assert (seen != tiles).any((1, 2, 3)).mean() == pytest.approx(0.25, abs=0.08)
    draws = np.linspace(-1, 1, 9), np.linspace(-1, 1, 5)
    np.testing.assert_allclose(restain(jax.numpy, tiles[0], *draws), restain(np, tiles[0], *draws), atol=0.01)


@pytest.mark.parametrize("turns", [False, True])
def test_windows_are_unblurred_pieces_from_every_place(turns):
    ramps = np.dstack([*np.indices((20, 25)), np.zeros((20, 25))]).astype(np.uint8)
    views = dataclasses.replace(VIEWS, window=0.8, flips=False, quarter_turns=turns)
    places = set()
    for window in np.asarray(views.whole(KEY, np.stack([ramps] * 600), (16, 20))).astype(int):
        (top, left, _), (bottom, right, _) = window.min((0, 1)), window.max((0, 1)) + 1
        assert sorted(window.reshape(-1, 3).tolist()) == ramps[top:bottom, left:right].reshape(-1, 3).tolist()
        places.add((top, left, bottom - top))
    turned = {(0, left, 20) for left in range(10) if turns}
    assert places == {(top, left, 16) for top in range(5) for left in range(6)} | turned
