"""The few numbers by which a frame is compared with the calibration set.

They come from a grid of small patches at the camera's own resolution, so their cost does not grow
with the frame, and a slight defocus is not scaled away.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edge_app.inspection.score_map import ScoreMap
from edge_app.model.preprocessing import Preprocessing

GRID = 6
PATCH = 16
_COARSE = 6  # pixels between the two ends of a coarse difference
_SCORE_SAMPLES = 256
_SCORE_FLOOR = 1e-6
LOWEST_SCORE = math.log(_SCORE_FLOOR)

# One row of float32 for each frame, called its look. They are logarithms, so a difference is a
# ratio.
BRIGHTNESS, BACKGROUND_SCORE, SHARPNESS, CONTRAST, UNEVENNESS, DIRECTION = range(6)
WATCHED = slice(BRIGHTNESS, DIRECTION)  # scratches set the direction, so it is no sign of drift
TEXTURE = slice(SHARPNESS, DIRECTION + 1)  # what a change of exposure leaves alone
SHADING = slice(DIRECTION + 1, None)  # each patch's brightness against the frame's


@dataclass(frozen=True, eq=False)
class Glance:
    """All that is kept of a frame until a batch is measured."""

    patches: np.ndarray  # (GRID × PATCH, GRID × PATCH), in 8-bit grey levels
    background_score: float

    @classmethod
    def at(cls, pixels: np.ndarray, scores: ScoreMap, settings: Preprocessing) -> "Glance":
        region, step = scores.layout.surface, 2 if settings.bayer else 1  # one colour of a mosaic
        rows, columns = _grid(region.y, region.height, step), _grid(region.x, region.width, step)
        patches = pixels[rows].take(columns, axis=1)
        if patches.ndim == 3:
            patches = patches[..., patches.shape[2] // 2]  # green
        scaled = patches.astype(np.float32)
        scaled /= 1 << (settings.bit_depth - 8)
        return cls(scaled, _background_score(scores))


def look_of(pixels: np.ndarray, scores: ScoreMap, settings: Preprocessing) -> np.ndarray:
    return measure([Glance.at(pixels, scores, settings)])[0]


def measure(glances: Sequence[Glance]) -> np.ndarray:
    """The looks of some frames. A batch costs little more than one frame."""
    count = len(glances)
    mosaics = np.stack([glance.patches for glance in glances])
    # (row, column, frame × patch), so that NumPy's inner loops are long.
    patches = np.ascontiguousarray(
        mosaics.reshape(count, GRID, PATCH, GRID, PATCH).transpose(2, 4, 0, 1, 3)
    ).reshape(PATCH, PATCH, -1)

    def mean(values: np.ndarray) -> np.ndarray:
        return values.mean(axis=(0, 1)).reshape(count, -1)

    def differences(lag: int) -> tuple[np.ndarray, np.ndarray]:
        down, across = patches[lag:] - patches[:-lag], patches[:, lag:] - patches[:, :-lag]
        return mean(np.abs(down, out=down)) + 0.05, mean(np.abs(across, out=across)) + 0.05

    level = mean(patches) + 1
    first, second = np.add(*differences(1)), np.add(*differences(2))
    down, across = differences(_COARSE)
    coarse = down + across
    # Sensor noise adds to the differences at every distance, and a defocus leaves it alone. So
    # sharpness is how much of their growth with distance comes in the first step.
    early, whole = (second - first).sum(axis=1), (coarse - first).sum(axis=1)
    sharpness = np.clip(early / np.maximum(whole, 1e-3), 0.05, 1)
    # Bright patches count for more, so that a dark belt around a part counts for little.
    weight = level / level.sum(axis=1, keepdims=True)
    shading = np.log(level)
    shading -= shading.mean(axis=1, keepdims=True)
    return np.column_stack(
        [
            np.log(level.mean(axis=1)),
            [glance.background_score for glance in glances],
            np.log(sharpness),
            (weight * np.log(coarse / level)).sum(axis=1),
            np.log(np.linalg.norm(shading, axis=1) + 1e-3),
            (weight * np.log(down / across)).sum(axis=1),
            shading,
        ]
    ).astype(np.float32)


@lru_cache(maxsize=1024)
def _grid(start: int, length: int, step: int) -> np.ndarray:
    """The patches' coordinates along one side of the inspected region."""
    first, count = -(-start // step), max(length // step, 1)
    corners = np.linspace(0, max(count - PATCH, 0), GRID).astype(int)
    return (first + np.minimum(corners[:, None] + np.arange(PATCH), count - 1).ravel()) * step


def _background_score(scores: ScoreMap) -> float:
    """The log odds of the lower quartile: what the model says of sound surface, defects or not."""
    maps = [tile["scores"][0] for tile in scores.outputs]
    step = max(math.isqrt(len(maps) * maps[0].size // _SCORE_SAMPLES), 1)
    sample = np.concatenate([values[::step, ::step] for values in maps], axis=None)
    sample.partition(sample.size // 4)
    score = min(max(float(sample[sample.size // 4]), _SCORE_FLOOR), 1 - _SCORE_FLOOR)
    return math.log(score / (1 - score))
