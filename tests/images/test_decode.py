import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from jaxkd.images.decode import Unreadable, decode
from tests.support import image

RGB = image(0)
GREY = RGB[..., 0]


def through(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return decode(file)


def deep_png(values):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def test_transparent_areas_are_white():
    alpha = np.full(GREY.shape, 255, np.uint8)
    alpha[:5] = 0
    found = through(Image.fromarray(np.dstack([RGB, alpha])), "png")
    assert (found[:5] == 255).all() and np.array_equal(found[5:], RGB[5:])
    assert (through(Image.new("P", (4, 4)), "png", transparency=0) == 255).all()


def test_other_modes_give_the_same_colours():
    assert np.array_equal(through(Image.fromarray(GREY), "png"), np.dstack([GREY] * 3))
    assert np.array_equal(through(Image.fromarray(RGB).convert("CMYK"), "tiff"), RGB)
    few = RGB // 64 * 64
    assert np.array_equal(through(Image.fromarray(few).quantize(), "png"), few)
    assert np.array_equal(decode(deep_png(RGB.astype(np.uint16) * 257)), RGB)
    for kind in ("png", "tiff"):
        assert np.array_equal(through(Image.fromarray(GREY.astype(np.uint16) * 257), kind)[..., 1], GREY)


def test_what_would_be_black_or_white_is_refused():
    with pytest.raises(Unreadable, match="16-bit"):
        decode(deep_png(RGB.astype(np.uint16) * 16))
    with pytest.raises(Unreadable, match="16-bit"):
        through(Image.fromarray(GREY.astype(np.uint16)), "tiff")
    with pytest.raises(Unreadable, match="32-bit"):
        through(Image.fromarray(GREY.astype(np.float32) / 255), "tiff")


def test_an_image_past_the_limit_is_refused():
    with pytest.raises(Unreadable, match="past the limit"):
        through(Image.new("1", (9000, 9000)), "png")


def test_a_large_colour_profile_is_no_damage():
    assert np.array_equal(through(Image.fromarray(RGB), "png", icc_profile=bytes(5_000_000)), RGB)
