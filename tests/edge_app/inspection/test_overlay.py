import numpy as np
import pytest

from edge_app.inspection.overlay import FLAGGED, draw_overlay


@pytest.mark.parametrize("side", [7, 30, 95, 400, 800])
def test_one_flagged_pixel_shows_at_any_size(side):
    pixels = np.zeros((301, 757), np.uint8)
    for y, x in np.random.default_rng(side).integers(0, pixels.shape, (10, 2)):
        mask = np.zeros(pixels.shape, bool)
        mask[y, x] = True
        drawn = draw_overlay(pixels, [(mask, FLAGGED)], side).any(axis=2)
        place = np.array([y + 0.5, x + 0.5]) * drawn.shape / pixels.shape
        assert 1 <= drawn.sum() <= 9 and np.abs(np.argwhere(drawn) - place).max() < 3
