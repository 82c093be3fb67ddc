"""Streams of frames of any size, for timing. Tile, Severstal and the simulator take turns."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.streams import Size, as_bgr, defective_places
from calibration_tool.labels import Labelled, LabelOptions, Unlabelled, read_dataset
from edge_app.sources.simulator import SimulatedStrip

_TILE_IMAGES = 120


def stream(data: Path, size: Size, defective_share: float, count: int) -> list[np.ndarray]:
    """8-bit BGR frames, as OpenCV's capture gives them. The defective ones are evenly spread."""
    frames = []
    for index, wanted in enumerate(defective_places(count, defective_share)):
        turn, source = divmod(index, 3)
        if source == 2:
            pixels = SimulatedStrip(frame_size=size, defect_rate=wanted).frame(turn)[0]
        else:
            pool = [each for each in _photographs(data)[source] if each.defects.any() == wanted]
            pixels = _fit(pool[turn % len(pool)], size, np.random.default_rng(index))
        frames.append(as_bgr(pixels))
    return frames


@cache
def _photographs(data: Path) -> list[list[Labelled]]:
    tile = read_dataset(data / "tile/test", LabelOptions(mask_threshold=127)).samples
    severstal = read_dataset(
        data / "severstal/train_3col.csv", LabelOptions(unlabelled=Unlabelled.DEFECT_FREE)
    ).samples
    tile = tile[:: -(-len(tile) // _TILE_IMAGES)]
    return [[sample.load() for sample in samples] for samples in (tile, severstal)]


def _fit(labelled: Labelled, size: Size, random: np.random.Generator) -> np.ndarray:
    """Crop around a defect, or around any lit point; mirror a photograph that is too small."""
    pixels = as_bgr(labelled.pixels)
    wanted = labelled.defects if labelled.defects.any() else pixels[..., 0] >= pixels.mean()
    centre = random.choice(np.argwhere(wanted))
    sides = np.array(size[::-1])
    top, left = np.clip(centre - sides // 2, 0, np.maximum(pixels.shape[:2] - sides, 0))
    crop = pixels[top : top + sides[0], left : left + sides[1]]
    below, right = sides - crop.shape[:2]
    return np.pad(crop, ((0, below), (0, right), (0, 0)), "symmetric")
