import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxkd.data.classes import glass_class, not_tissue
from jaxkd.images.glass import NO_CLASS, is_blank


def test_the_class_of_glass_needs_both_its_name_and_its_pixels():
    def found(of=20, **blank):
        return glass_class(list(blank), [np.arange(of) < count for count in blank.values()])

    assert found(fat=1, tumour=0, EMPTY=19) == 2 and found(**{"Ignore*": 10}, tumour=0) == 0
    assert found(fat=1, tumour=0) == found(background=0, tumour=0) == found(of=1, fat=1, tumour=0) == NO_CLASS
    assert found(of=5, fat=5, tumour=0) is found(fat=6, tumour=0) is found(fat=18, glass=18) is None


def test_what_is_not_tissue():
    blank = {"white adipose": 9, "ground glass": 9, "Glass": 0, "background": 0, "BACK": 9, "Ignore*": 0}
    assert not_tissue(list(blank), [np.arange(10) < count for count in blank.values()]) == ("Glass", "BACK", "Ignore*")


@given(st.integers(130, 255), st.integers(-12, 12), st.integers(1, 20))
def test_glass_is_blank_at_any_brightness_and_one_fat_cells_wall_is_not(brightness, tint, place):
    lamp = (brightness + tint, brightness, brightness - tint)
    tile = np.random.default_rng(0).normal(lamp, 1.5, (144, 144, 3)).clip(0, 255).astype(np.uint8)
    walled = tile.copy()
    walled[:, 6 * place : 6 * place + 4] -= np.uint8([25, 60, 35])
    assert is_blank(np, np.stack([tile, walled]), 0.5).tolist() == [True, False]


@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(0, np.pi), st.integers(-40, 40))
def test_a_straight_edge_between_glass_and_any_flat_colour_but_a_stains_is_blank(colour, angle, offset):
    down, across = np.indices((144, 144)) - 72
    covered = (down * np.cos(angle) + across * np.sin(angle) > offset)[..., None]
    tile = np.where(covered, (min(colour[:2]), *colour[1:]), 240).astype(np.uint8)  # never redder than it is green
    assert is_blank(np, tile[None], 0.5)[0]
