from dataclasses import replace

import numpy as np
import pytest

from edge_app.inspection import crop
from edge_app.inspection.measurement import Measurement
from edge_app.inspection.score_map import ScoreMap
from edge_app.model import enlarging
from edge_app.model.preprocessing import Layout, Preprocessing, Region
from edge_app.model.strip import Strip


def random_layout(random):
    tile = tuple(random.integers(17, 90, 2).tolist())
    width, height = random.integers(8, 260, 2).tolist()
    x, y, right, below = (random.integers(0, 9, 4) * random.integers(2)).tolist()
    settings = Preprocessing(
        frame_size=None,
        input_size=tile,
        region=Region(x=x, y=y, width=width, height=height),
        fit=random.choice(["tile", "tile", "stretch"]),
        scale=random.choice([1, 1, 1, 0.5, 0.25, 1.5, random.uniform(0.2, 1)]),
        overlap=int(random.integers(9)),
    )
    layout = settings.layout((x + width + right, y + height + below))
    if random.random() < 0.3:
        depths = np.linspace(*random.uniform(0, width / 3, (2, 2)), height).T.astype(int)
        bounds = np.stack([depths[0], width - depths[1]])
        layout = replace(layout, strip=Strip((0, width), bounds, bounds, (0, 0)))
    return layout


def random_scores(random):
    """Faint noise with specks, plateaus and lines, also on the tiles' borders."""
    layout, stride = random_layout(random), random.choice([1, 2, 2, 3, 4, 8, 0.8])
    shape = [int(np.ceil(side / stride)) for side in layout.input_size[::-1]]
    maps = random.random((len(layout.tiles), 1, *shape), np.float32) / 100
    for _ in range(random.integers(1, 9)):
        top, left = (max(random.integers(-2, side), 0) for side in shape)
        down, across = random.choice([1, 1, 2, 5, 40], 2)
        spot = maps[random.integers(len(maps)), 0, top : top + down, left : left + across]
        spot[...] = random.random(spot.shape) if random.random() < 0.7 else random.choice([0.5, 1])
    return ScoreMap.from_outputs(layout, [{"scores": each} for each in maps])


def facts(measurement, threshold):
    found = [measurement.at_or_above(threshold), measurement.area(threshold)]
    seams = measurement.values[[0, -1]] >= np.float32(threshold)
    assert measurement.reaches_seam(threshold) == seams.any()
    if regions := measurement.regions(threshold):
        found += [regions.numbers, regions.boxes(), regions.edges(), *regions.highest]
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_crop_measures_pixel_for_pixel_as_the_whole_map(monkeypatch, seed):
    monkeypatch.setattr(crop, "_BAND", 32)
    monkeypatch.setattr(crop, "_MOST_SHARE", 1 if seed else crop._MOST_SHARE)
    if seed % 2:  # as on some builds of OpenCV
        monkeypatch.setattr(enlarging, "_one_call_agrees", lambda: False)
    random = np.random.default_rng(seed)
    for _ in range(40):
        scores = random_scores(random)
        values = scores.values
        ties = random.choice(np.append(values[values > 0.02], 0.3), 2).tolist()
        cropped, whole = Measurement(scores, random.choice([0.02, np.inf])), Measurement(values)
        for threshold in random.permutation([*ties, 0.5, 1, 0.0099, 0]).tolist():
            np.testing.assert_equal(facts(cropped, threshold), facts(whole, threshold))
        part = crop.crop_scores(scores, 0.02).values
        assert np.array_equal(part[part >= 0.02], values[values >= 0.02])


@pytest.mark.parametrize("fitting", [{}, {"scale": 0.3}, {"fit": "stretch"}])
def test_specks_in_a_large_frame_are_measured_without_its_map(monkeypatch, fitting):
    layout = Preprocessing(frame_size=None, input_size=(1024, 1024), **fitting).layout((8192, 4096))
    cold, hot = np.zeros((2, 1, 256, 256), np.float32)
    hot[0, 20:22, 20:22] = hot[0, 120:122, 120:122] = 1
    maps = [hot, *[cold] * (len(layout.tiles) - 1)]
    scores = ScoreMap.from_outputs(layout, [{"scores": each} for each in maps])
    monkeypatch.delattr(Layout, "stitch")
    assert len(Measurement(scores).regions(0.3)) == 2
    assert crop.crop_scores(scores, 0.3).values.size < 50_000
