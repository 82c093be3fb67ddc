"""The 8-connected regions of a boolean image.

They are measured through their runs, the unbroken stretches of each row. There are far fewer runs
than pixels, so this is several times faster than OpenCV's own statistics, and smaller to keep.
"""

import cv2
import numpy as np

from edge_app.inspection.crop import Crop
from edge_app.system.lazy import lazy


def bounding_box(mask: np.ndarray) -> tuple[int, int, int, int]:
    """The x, y, width and height of a mask, or zeros. OpenCV 4.8's own can leave pixels out."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return 0, 0, 0, 0
    top, bottom = rows.item(0), rows.item(-1) + 1
    columns = np.flatnonzero(mask[top:bottom].any(axis=0))
    return columns.item(0), top, columns.item(-1) + 1 - columns.item(0), bottom - top


class Regions:
    """Region i is row i in every array. Coordinates are those of the whole image."""

    def __init__(self, mask: np.ndarray) -> None:
        self.shape: tuple[int, ...] = mask.shape
        left, top, width, height = bounding_box(mask)
        width, height = max(width, 1), max(height, 1)
        cropped = mask[top : top + height, left : left + width]
        rows, lefts, self._lengths = _runs(cropped)
        _, numbers = cv2.connectedComponents(cropped.view(np.uint8), connectivity=8)
        self._owners: np.ndarray = numbers[rows, lefts] - 1
        self._rows, self._lefts = rows + top, lefts + left
        self.areas = np.bincount(self._owners, self._lengths).astype(np.int64)

    def __len__(self) -> int:
        return len(self.areas)

    @lazy
    def _starts(self) -> np.ndarray:
        """Where each run begins in the flattened image."""
        return self._rows * self.shape[1] + self._lefts

    @lazy
    def _by_region(self) -> tuple[np.ndarray, np.ndarray]:
        """The runs' indices sorted by region, and where each region's runs begin."""
        order = self._owners.argsort(kind="stable")
        return order, self._owners[order].searchsorted(np.arange(len(self)))

    def _reduce(self, operation: np.ufunc, of_runs: np.ndarray) -> np.ndarray:
        order, firsts = self._by_region
        return operation.reduceat(of_runs[order], firsts)

    def boxes(self) -> np.ndarray:
        """Rows of x, y, width and height."""
        left, top = self._reduce(np.minimum, self._lefts), self._reduce(np.minimum, self._rows)
        right = self._reduce(np.maximum, self._lefts + self._lengths)
        bottom = self._reduce(np.maximum, self._rows) + 1
        return np.array([left, top, right - left, bottom - top]).T

    def edges(self) -> np.ndarray:
        """Rows of whether a region touches the image's left, top, right and bottom edge."""
        corners, sizes = np.hsplit(self.boxes(), 2)
        return np.hstack([corners == 0, corners + sizes == self.shape[::-1]])

    def in_row(self, y: int) -> np.ndarray:
        """The region of each pixel of one row, or -1. Rows 0 and -1 are a coil's seams."""
        here = self._rows == y % self.shape[0]
        return _fill(self.shape[1], self._lefts[here], self._lengths[here], self._owners[here], -1)

    def containing(self, points: np.ndarray) -> np.ndarray:
        """The region of each x, y. Every point must lie in one."""
        places = points[:, 1] * self.shape[1] + points[:, 0]
        return self._owners[np.searchsorted(self._starts, places, side="right") - 1]

    @lazy
    def numbers(self) -> np.ndarray:
        """An image with i + 1 in region i, and 0 elsewhere."""
        return self._paint(self._owners + 1)

    def mask(self, chosen: np.ndarray) -> np.ndarray:
        """A boolean image of the regions with these indices."""
        return self._paint(np.isin(self._owners, chosen))

    def _paint(self, of_runs: np.ndarray) -> np.ndarray:
        size = self.shape[0] * self.shape[1]
        return _fill(size, self._starts, self._lengths, of_runs, 0).reshape(self.shape)

    def peaks(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each region's highest value in an image, and the x, y of the middle of a run with it."""
        return self._peaks(values, self._starts)

    def _peaks(self, values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bounds = _bounds(starts, self._lengths)
        of_runs = np.maximum.reduceat(values.ravel()[: bounds.max(initial=0)], bounds[:-1])[::2]
        peaks = self._reduce(np.maximum, of_runs)
        holds_peak = of_runs == peaks[self._owners]
        best = self._reduce(np.maximum, np.arange(len(of_runs)) * holds_peak)
        return peaks, np.array([self._lefts[best] + self._lengths[best] // 2, self._rows[best]]).T


class ScoredRegions(Regions):
    """Those of a score map at or above a threshold, found in a crop of it."""

    def __init__(self, crop: Crop, threshold: float) -> None:
        super().__init__(crop.values >= np.float32(threshold))
        self._values = crop.values
        self._starts_in_crop = self._rows * self.shape[1] + self._lefts
        self.shape = crop.shape
        self._rows, self._lefts = crop.locate(self._rows, self._lefts)

    @lazy
    def highest(self) -> tuple[np.ndarray, np.ndarray]:
        """Their `peaks` in the score map."""
        return self._peaks(self._values, self._starts_in_crop)


def _runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run's row, first column and length."""
    edged = np.zeros((len(mask), mask.shape[1] + 2), bool)  # so that no run reaches the next row
    edged[:, 1:-1] = mask
    line = edged.ravel()
    changes = (line[1:] != line[:-1]).nonzero()[0]
    rows, lefts = np.divmod(changes[::2], edged.shape[1])
    return rows, lefts, changes[1::2] - changes[::2]


def _bounds(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where each run begins and where it ends, in turn."""
    bounds = starts.repeat(2)
    bounds[1::2] += lengths
    return bounds


def _fill(
    size: int, starts: np.ndarray, lengths: np.ndarray, values: np.ndarray, between: int
) -> np.ndarray:
    """A line with each run's value along it."""
    stretches = np.full(2 * len(starts) + 1, between, values.dtype)
    stretches[1::2] = values
    return np.repeat(stretches, np.diff(_bounds(starts, lengths), prepend=0, append=size))
