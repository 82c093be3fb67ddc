import cv2
import numpy as np
import pytest
from scipy import ndimage

from edge_app.inspection.regions import Regions, bounding_box


def test_a_bounding_box_holds_every_pixel_of_a_narrow_mask():
    random = np.random.default_rng(0)
    for _ in range(2000):
        mask = random.random(random.integers(1, 7, 2)) < 0.2
        rows, columns = (ndimage.find_objects(mask.view(np.uint8)) or [np.s_[0:0, 0:0]])[0]
        size = columns.stop - columns.start, rows.stop - rows.start
        assert bounding_box(mask) == (columns.start, rows.start, *size)


@pytest.mark.parametrize("seed", range(40))
def test_regions_match_opencvs_statistics(seed):
    random = np.random.default_rng(seed)
    values = random.random(random.integers(1, 40, 2), np.float32)
    mask = values >= random.choice([0, 0.3, 0.6, 0.9, 1])
    mask[: seed % 3] = mask[:, : seed % 4] = False
    regions = Regions(mask)
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
    theirs = np.zeros(len(stats), int)
    theirs[regions.numbers] = numbers  # the order of regions is not fixed
    assert np.array_equal(theirs[regions.numbers], numbers)
    numbers, stats = regions.numbers, stats[theirs]
    assert regions.areas.tolist() == stats[1:, 4].tolist()
    assert regions.boxes().tolist() == stats[1:, :4].tolist()
    peaks, points = regions.peaks(values)
    each = np.arange(1, len(stats))
    assert peaks.tolist() == [ndimage.maximum(values, numbers, number) for number in each]
    assert numbers[points[:, 1], points[:, 0]].tolist() == each.tolist()
    assert regions.containing(points).tolist() == (each - 1).tolist()
    assert np.array_equal(regions.mask(each[::2] - 1), numbers % 2 == 1)
    sides = numbers[:, 0], numbers[0], numbers[:, -1], numbers[-1]
    assert regions.edges().tolist() == [[number in side for side in sides] for number in each]
    for y in (0, -1):
        assert np.array_equal(regions.in_row(y), numbers[y] - 1)
