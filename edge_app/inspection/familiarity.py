"""Whether a frame shows what the calibration frames showed.

A model finds no defect in an empty fixture, a blur or a dead part of the sensor. So each quarter
of a frame is compared with the same quarter of every calibration frame, and needs one near it.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge_app.inspection.patches import GRID, green, patch_grid
from edge_app.inspection.scene import Scene
from edge_app.model.bundle import Bundle
from edge_app.model.calibration_set import CalibrationSet, spread_over_groups
from edge_app.model.strip import Strip
from edge_app.system.cache import cached_array
from edge_app.system.errors import NotInspected, Reason

_VERSION = 5  # of the appearance, for the cache
_MOST_FRAMES = 600
_BLOCK, _BLOCKS = 3, 6  # a patch is 6 × 6 blocks of 3 × 3 pixels
_PROBES, _PROBE_LENGTH = 4, 24  # 4 × 4 runs of pixels, to be looked for elsewhere

# The limit is a multiple of the distance that nine calibration frames in ten keep from the other
# groups. It has a floor, so that a uniform product does not make a small drift a fault.
_MARGIN, _LEAST_LIMIT = 2.5, 1.0
_LEAST_COPIES = 3
# A strip may be narrower than any in calibration by a share of its width, or of their range.
_NARROWER, _NARROWER_IN_RANGE = 0.02, 0.1
_BACKGROUND_LEVELS, _BACKGROUND_SHARE = 12, 0.25  # how far it may be from the nearest one's grey

# Rows: the logarithms of level, fine detail down and across, and coarse detail down and across.
_TRAITS = ("brightness", "contrast", "sharpness", "grain", "grain")
_OFFSETS = np.array([[16], [0.1], [0.1], [0.1], [0.1]], np.float32)  # since 0 has no logarithm
# Clipping hides a white backdrop's noise, and a little less light would bring it out as detail.
_NEAR_WHITE, _CLIPPED_NOISE = 235, 1.0  # grey levels
_WEIGHTS = np.array(
    [
        [0.7, -0.5, 0, 0, 0],
        [0, 0.25, -1, 1.5, 0],
        [0, 0.25, -1, -1.5, 0],
        [0, 0.25, 1, 0, 1],
        [0, 0.25, 1, 0, -1],
    ],
    np.float32,
)

# Quarters of the frame as top, left, height and width in patches: bands both ways, and squares.
_QUARTERS = [
    *((top, 0, 2, GRID) for top in range(GRID - 1)),
    *((0, left, GRID, 2) for left in range(GRID - 1)),
    *((top, left, 4, 4) for top in (0, 2, 4) for left in (0, 2, 4)),
]


def _quarter_means() -> np.ndarray:
    weights = np.zeros((len(_QUARTERS), GRID, GRID), np.float32)
    for each, (top, left, height, width) in zip(weights, _QUARTERS, strict=True):
        each[top : top + height, left : left + width] = 1 / (height * width)
    return weights.reshape(len(_QUARTERS), -1)


_QUARTER_MEANS = _quarter_means()
_PATCH_MEANS = np.eye(GRID, dtype=np.float32).repeat(_BLOCKS, axis=1) / _BLOCKS
# Second differences within each patch, which uneven light does not move. Two of its rows have
# none, and the factor makes up for them in the patch's mean.
_CURVATURE = np.kron(
    np.eye(GRID),
    np.pad(np.diff(np.eye(_BLOCKS), 2, axis=0), ((0, 2), (0, 0))) * _BLOCKS / (_BLOCKS - 2),
).astype(np.float32)


def appearance(image: np.ndarray) -> np.ndarray:
    """(quarter, trait) of an 8-bit image. They are logarithms, so a difference is a ratio."""
    patches = patch_grid(image, _BLOCK * _BLOCKS).copy().astype(np.float32)  # sooner in two steps
    patches = patches.reshape(GRID * _BLOCK * _BLOCKS, -1)
    blocks = cv2.resize(patches, (GRID * _BLOCKS,) * 2, interpolation=cv2.INTER_AREA)
    corners = patches[::_BLOCK, ::_BLOCK]
    down, across = patches[1::_BLOCK, ::_BLOCK] - corners, patches[::_BLOCK, 1::_BLOCK] - corners
    maps = np.array([blocks, down, across, _CURVATURE @ blocks, blocks @ _CURVATURE.T])
    means = (_PATCH_MEANS @ np.abs(maps, out=maps) @ _PATCH_MEANS.T).reshape(len(maps), -1)
    means[1:] += _CLIPPED_NOISE * (means[0] > _NEAR_WHITE)
    return _QUARTER_MEANS @ np.log(means + _OFFSETS).T @ _WEIGHTS


def count_copies(image: np.ndarray) -> int:
    """How many short runs of pixels come again in their row or column, as noise never would."""
    image = green(image)
    height, width = image.shape
    rows = [(2 * index + 1) * height // (2 * _PROBES) for index in range(_PROBES)]
    lines = [image[row].tobytes() for row in rows]
    copies = 0
    for index in range(_PROBES):
        left = max((2 * index + 1) * width // (2 * _PROBES) - _PROBE_LENGTH // 2, 0)
        column = image[:, left : left + _PROBE_LENGTH].tobytes()
        size = len(column) // height
        for row, line in zip(rows, lines, strict=True):
            start = row * size
            run = column[start : start + size]
            if column.count(run) > 1 or line.count(run) > 1:
                # What a codec or a limit of the sensor has smoothed is no copy.
                copies += len(set(run)) > 4 and column[start - size : start] != run
    return copies


@dataclass(frozen=True, eq=False)
class Familiarity:
    """What the frames of one calibration set look like."""

    known: np.ndarray  # (quarter, trait, frame)
    squares: np.ndarray  # (quarter, frame): each known appearance's squared length
    limit: float
    copies_limit: int
    strips: np.ndarray | None = None  # rows of the width and the left and right background

    @classmethod
    def of(cls, appearances: np.ndarray, copies: np.ndarray, groups: np.ndarray) -> "Familiarity":
        known = np.ascontiguousarray(appearances.transpose(1, 2, 0), np.float32)
        squares = np.square(known).sum(axis=1)
        apart = np.zeros(len(groups))
        strangers = groups[:, None] != groups
        for traits, lengths in zip(known, squares, strict=True) if strangers.any() else ():
            distances = lengths[:, None] + lengths - 2 * traits.T @ traits
            apart = np.maximum(apart, np.where(strangers, distances, np.inf).min(axis=1))
        limit = max(_MARGIN * float(np.sqrt(np.quantile(apart, 0.9))), _LEAST_LIMIT)
        return cls(known, squares, limit, _LEAST_COPIES + 2 * int(np.quantile(copies, 0.99)))

    @classmethod
    def load(cls, bundle: Bundle, calibration_set: str) -> "Familiarity":
        """From the cache, or else from the frames that the bundle carries."""
        key = f"{_VERSION} {bundle.model_hash} {calibration_set}"
        rows = cached_array("familiarity", key, lambda: _measure_set(bundle, calibration_set))
        known = cls.of(rows[:, 5:].reshape(len(rows), len(_QUARTERS), -1), rows[:, 1], rows[:, 0])
        return replace(known, strips=rows[:, 2:5])

    def check(self, image: np.ndarray) -> NotInspected | None:
        """The fault, if a large part of a converted image is like no calibration frame."""
        seen = appearance(image)
        distances = self.squares - 2 * (seen[:, None] @ self.known)[:, 0]
        nearest = distances.min(axis=1) + np.square(seen).sum(axis=1)
        far = nearest > self.limit**2
        if far.any():
            quarter = int(nearest.argmax())
            difference = seen[quarter] - self.known[quarter, :, distances[quarter].argmin()]
            trait = _TRAITS[np.abs(difference).argmax()]
            farthest = nearest > 0.6 * nearest[quarter]
            place = "most" if far.mean() > 0.8 else _place(_QUARTER_MEANS[farthest].mean(axis=0))
            detail = f"{place} of the frame is unlike every calibration frame in its {trait}"
            return NotInspected(Reason.UNFAMILIAR, detail)
        if count_copies(image) >= self.copies_limit:
            return NotInspected(Reason.UNFAMILIAR, "part of the frame is a copy of another part")
        return None

    def check_strip(self, strip: Strip | None) -> NotInspected | None:
        """The fault, if what was taken for background may be a band along the strip.

        One frame cannot tell the two apart. But the strip then seems narrower than it ever was, or
        its background has another shade.
        """
        if strip is None or self.strips is None:
            return None
        widths, backgrounds = self.strips[:, 0], self.strips[:, 1:]
        least = widths.min()
        if strip.width < least - max(_NARROWER * least, _NARROWER_IN_RANGE * np.ptp(widths)):
            detail = (
                f"the strip is {strip.width:.0f} pixels wide and the narrowest in calibration was "
                f"{least:.0f}, so part of it may have been taken for background"
            )
            return NotInspected(Reason.NO_EDGES, detail)
        allowed = _BACKGROUND_LEVELS + _BACKGROUND_SHARE * backgrounds
        if (np.abs(backgrounds - _traits(strip)[1:]) > allowed).all(axis=0).any():
            detail = "the background is unlike every calibration frame's, so it may be strip"
            return NotInspected(Reason.NO_EDGES, detail)
        return None


def _traits(strip: Strip | None) -> tuple[float, float, float]:
    return (strip.width, strip.backgrounds[0], strip.backgrounds[-1]) if strip else (0, 0, 0)


def _place(weights: np.ndarray) -> str:
    """Where the centre of some patches lies."""
    weights = weights.reshape(GRID, GRID)
    down, across = (weights.sum(axis=axis) @ (np.arange(GRID) + 0.5) / GRID for axis in (1, 0))
    vertical = "top" if down < 0.4 else "bottom" if down > 0.6 else ""
    horizontal = "left" if across < 0.4 else "right" if across > 0.6 else ""
    return "the " + (f"{vertical} {horizontal}".strip() or "middle")


def _measure_set(bundle: Bundle, name: str) -> np.ndarray:
    """One row for each frame that can be inspected: its group, copies, strip and appearance."""
    frames = CalibrationSet.open(bundle, name)
    rows = []
    for group, frame in spread_over_groups(frames.frames)[:_MOST_FRAMES]:
        try:
            scene = Scene.of(frames.pixels(frame), bundle.model)
        except NotInspected:
            continue
        image, strip = scene.surface, _traits(scene.layout.strip)
        rows.append([group, count_copies(image), *strip, *appearance(image).ravel()])
    return np.array(rows, np.float32)
