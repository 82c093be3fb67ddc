import io
from itertools import product

import cv2
import numpy as np
import pytest
from PIL import Image

from edge_app.system import png


def read(content):
    Image.open(io.BytesIO(content)).verify()  # every chunk's checksum
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_other_readers_get_every_pixel_back(monkeypatch, dtype, channels):
    monkeypatch.setattr(png, "_BAND_BYTES", 500)
    random = np.random.default_rng(0)
    for size in [(1, 1), (1, 700), (700, 1), *random.integers(2, 90, (5, 2))]:
        pixels = random.integers(0, np.iinfo(dtype).max + 1, (*size, *channels), dtype)
        layouts = pixels, pixels[::-1, ::2], np.asfortranarray(pixels)
        for given, compress in product(layouts, (True, False)):
            found = read(png.encode_png(given, compress))
            assert found.dtype == dtype and found.shape[:2] == given.shape[:2]
            assert (found.reshape(given.shape) == given).all()


@pytest.mark.parametrize("width", [1, 7, 8, 45])
def test_a_mask_is_read_as_0_and_255(width):
    mask = np.random.default_rng(width).random((9, width)) < 0.5
    mask[3:5] = False
    assert (read(png.encode_mask(np.packbits(mask, axis=1), width)) == 255 * mask).all()


@pytest.mark.parametrize("pixels", [np.zeros((4, 4), np.float32), np.zeros((0, 4), np.uint8)])
def test_what_a_png_cannot_hold_is_refused(pixels):
    with pytest.raises(ValueError, match="cannot hold"):
        png.encode_png(pixels)
