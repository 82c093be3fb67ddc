"""Finding a strip's edges in one frame.

An edge is the straight line through the outermost steps in brightness. So a crack, a stain or a
hole lies inside it, where the model sees it. What lies outside must be unlike the strip.
"""

import math
from functools import lru_cache

import cv2
import numpy as np

from edge_app.inspection.patches import green
from edge_app.model.strip import Edges, Strip
from edge_app.system.errors import NotInspected, Reason

_BANDS, _BAND_ROWS = 32, 4  # the rows that are read, however high the frame
_STEP = 4  # a step is the difference between this many columns and the next
_BORDER = 8  # columns that must be background
_LEAST_STEP, _NOISE_FACTOR = 12.0, 6.0  # grey levels, and times the background's mean step
_STEP_FACTORS = (1, 2, 4)  # of the least step, tried in turn where the background has marks
_STRAIGHT = 4  # pixels by which any edge may stray from its line
_LEAST_AGREEING = 0.5  # of the bands
_BESIDE = 48  # columns on each side of an edge that are compared
_LEAST_LEVEL_RATIO, _LEAST_GRAIN_RATIO = 1.25, 2.0
_LEAST_WIDTH = 32
_RISE = np.repeat(np.array([[-1, 1]], np.float32) / _STEP, _STEP, axis=1)
_PEAK = np.ones((1, 2 * _STEP - 1), np.uint8)


def find_strip(image: np.ndarray, settings: Edges) -> Strip:
    """Of an 8-bit image. Raises NotInspected."""
    height, width = image.shape[:2]
    if width < _LEAST_WIDTH + 2 * _BORDER or height < 4 * _BAND_ROWS:
        raise NotInspected(Reason.NO_EDGES, "the frame is too small to find edges in")
    rows, heights = _band_rows(height)
    bands = np.add.reduce(green(image)[rows], dtype=np.uint16) * np.float32(1 / _BAND_ROWS)

    # From here each side is measured from its own border, so the right is the left, mirrored.
    views = {"left": bands, "right": bands[:, ::-1]}
    if settings.sides != "both":
        # In the far half, an edge is more likely the other one, with the strip on the wrong side.
        views = {settings.sides: views[settings.sides][:, : width // 2]}
    tolerance = max(settings.margin, _STRAIGHT)
    lines = {side: _outer_line(view, heights, tolerance, side) for side, view in views.items()}
    depths, margins = np.zeros((2, height)), np.zeros((2, 1))
    for index, side in enumerate(("left", "right")):
        if side in lines:
            depths[index] = lines[side][0] * np.arange(0.5, height) + lines[side][1]
            margins[index] = settings.margin
    bounds, mirrors = _columns(depths + margins, width), _columns(depths + margins / 2, width)
    first, last = bounds[0].max(), bounds[1].min()
    if last - first < _LEAST_WIDTH:
        raise NotInspected(Reason.NO_EDGES, "there is no strip between the edges and their margins")
    bulk = _look(bands[:, first:last])
    backgrounds = tuple(
        _background(views[side], line[0] * heights + line[1], settings.margin, bulk, side)
        for side, line in lines.items()
    )
    left, right = (depths.sum(axis=1) / height).tolist()
    return Strip((left, width - right), bounds, mirrors, backgrounds)


@lru_cache(maxsize=256)
def _band_rows(height: int) -> tuple[np.ndarray, np.ndarray]:
    """The (row, band) that are read, and the height of each band's middle."""
    tops = np.linspace(0, height - _BAND_ROWS, min(_BANDS, height // _BAND_ROWS)).astype(int)
    return tops + np.arange(_BAND_ROWS)[:, None], tops + _BAND_ROWS / 2


def _columns(depths: np.ndarray, width: int) -> np.ndarray:
    """From distances to the left and the right border."""
    columns = np.maximum(depths + 0.5, 0).astype(int)
    columns[1] = width - columns[1]
    return columns


def _outer_line(bands: np.ndarray, heights: np.ndarray, tolerance: int, side: str) -> np.ndarray:
    """The slope and intercept of the edge's distance from the border."""
    # Column i is the step at i + _STEP.
    steps = np.abs(cv2.filter2D(bands, -1, _RISE, anchor=(0, 0))[:, : 1 - 2 * _STEP])
    least = max(_LEAST_STEP, _NOISE_FACTOR * _middle(steps[:, : _BORDER - _STEP].sum(1)) / _STEP)
    highest = cv2.dilate(steps, _PEAK)
    peaks = steps == highest
    for factor in _STEP_FACTORS:
        found = peaks & (steps > least * factor)
        depths = np.where(found.any(axis=1), found.argmax(axis=1) + _STEP, np.nan)
        if (line := _fit(depths, heights, tolerance)) is not None:
            break
    else:
        raise NotInspected(Reason.NO_EDGES, f"no {side} edge is in view")
    # Past a mark on the background, the edge is still there. Where it is not, the strip may reach
    # further out, and the line may be the inner side of a stain.
    along = line[0] * heights + line[1]
    columns = _within(along.astype(int) - _STEP, steps.shape[1])
    strengths = highest[np.arange(len(steps)), columns]
    weak = strengths < _middle(strengths) / 2
    for band in np.flatnonzero(weak & (depths < along - 2 * tolerance)).tolist():
        start, stop = int(depths[band]), int(along[band])
        outside, between = bands[band, :start][-_BESIDE:], bands[band, start:stop]
        if np.mean(np.abs(between - outside.mean()) > least * factor) > 0.75:
            raise NotInspected(Reason.NO_EDGES, f"the {side} edge is not straight")
    return line


def _fit(depths: np.ndarray, heights: np.ndarray, tolerance: int) -> np.ndarray | None:
    """The line that most bands' steps are near, if enough are. A band without one has NaN."""
    count = len(depths)
    firsts, seconds = _pairs(count)
    slopes = (depths[seconds] - depths[firsts]) / (heights[seconds] - heights[firsts])
    lines = depths[firsts][:, None] + slopes[:, None] * (heights - heights[firsts][:, None])
    misses = np.abs(lines - depths)
    near = misses[np.fmin(misses, tolerance).sum(axis=1).argmin()] <= tolerance
    heights, depths = heights[near], depths[near]
    if len(depths) < _LEAST_AGREEING * count:
        return None
    centre, depth = heights.sum() / len(depths), depths.sum() / len(depths)
    offsets = heights - centre
    slope = offsets @ depths / (offsets @ offsets)
    return np.array([slope, depth - slope * centre])


@lru_cache(maxsize=_BANDS)
def _pairs(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The bands through which lines are tried: a quarter and a half of the frame apart."""
    firsts = np.arange(2 * count) % count
    return firsts, (firsts + np.repeat([count // 4, count // 2], count)) % count


def _within(columns: np.ndarray, width: int) -> np.ndarray:
    return np.minimum(np.maximum(columns, 0), width - 1)  # np.clip takes three times as long


def _middle(values: np.ndarray) -> float:
    """The median, at a tenth of np.median's cost for so few values."""
    return float(np.sort(values)[len(values) // 2])


def _look(bands: np.ndarray) -> tuple[float, float]:
    """The logarithms of the grey level and of the grain across, in units of what tells apart."""
    step = max(bands.shape[1] // _BESIDE, 1)
    sample = bands[:, :-2:step]
    level = _middle(sample.sum(axis=0)) / len(bands) + 8
    grain = _middle(np.abs(bands[:, 2::step] - sample).sum(axis=0)) / len(bands) + 0.5
    return math.log(level, _LEAST_LEVEL_RATIO), math.log(grain, _LEAST_GRAIN_RATIO)


def _background(
    bands: np.ndarray, depths: np.ndarray, margin: int, bulk: tuple[float, float], side: str
) -> float:
    """The grey level beyond an edge, which must be unlike the strip near it and as a whole."""
    columns = _within(depths.astype(int)[:, None] + _beside(margin), bands.shape[1])
    beside = bands[np.arange(len(bands))[:, None], columns]
    outside, inside = beside[:, :_BESIDE], beside[:, _BESIDE:]
    room = int(_middle(depths)) - _STEP
    if room < _BORDER - _STEP:
        raise NotInspected(Reason.NO_EDGES, f"the {side} edge is at the border of the view")
    outside = outside[:, -room:]
    level, grain = _look(outside)
    if any(abs(level - it[0]) < 1 and abs(grain - it[1]) < 1 for it in (_look(inside), bulk)):
        raise NotInspected(Reason.NO_EDGES, f"what lies beyond the {side} edge looks like strip")
    return float(outside.sum()) / outside.size


@lru_cache(maxsize=16)
def _beside(margin: int) -> np.ndarray:
    """The columns that are compared, from an edge: those outside it, and then those inside."""
    return np.r_[-_BESIDE - _STEP : -_STEP, margin + _STEP : margin + _STEP + _BESIDE]
