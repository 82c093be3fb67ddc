"""What the network said of one frame."""

import math
from dataclasses import dataclass

import numpy as np

from edge_app.backends import Outputs
from edge_app.model.preprocessing import Layout
from edge_app.system.errors import NotInspected, Reason
from edge_app.system.lazy import lazy

# Resizing averages scores, so it can exceed their peak only by rounding, and by far less than this.
ROUNDING = 1e-4
_BOX_MARGIN = 2  # pixels by which a pasted mask may reach past its box


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """The tiles' outputs. They are joined only on demand, which a clean frame never needs."""

    layout: Layout
    outputs: list[Outputs]
    peaks: list[float]  # each tile's highest score

    @classmethod
    def from_outputs(cls, layout: Layout, outputs: list[Outputs]) -> "ScoreMap":
        return cls(layout, outputs, [_checked_peak(tile) for tile in outputs])

    @lazy
    def peak(self) -> float:
        """The highest score in any tile."""
        return max(self.peaks)

    @lazy
    def values(self) -> np.ndarray:
        """One float32 in [0, 1] for each pixel of the frame."""
        return self.clipped(self.layout.stitch([tile["scores"][0] for tile in self.outputs]))

    def clipped(self, values: np.ndarray) -> np.ndarray:
        """Resized scores, less any rounding past 1."""
        return values.clip(0, 1, out=values) if self.peak > 1 - ROUNDING else values

    @property
    def budget_full(self) -> bool:
        return any(tile["budget_full"][0] > 0 for tile in self.outputs if "budget_full" in tile)

    def classes_at(self, pixels: np.ndarray, count: int) -> np.ndarray:
        """Which of `count` classes (1, 2, ...) the model gives each x, y, or 0 for none."""
        if count == 1 and "classes" in self.outputs[0]:
            return np.ones(len(pixels), int)  # which needs no logits from a GPU
        owners, points = self.layout.locate(pixels + 0.5)
        labels = np.zeros(len(pixels), int)
        for index in set(owners.tolist()):
            tile, own = self.outputs[index], owners == index
            if "classes" in tile:
                logits = tile["classes"][0]
                cells = points[own] * logits.shape[:0:-1] / self.layout.input_size
                columns, rows = cells.astype(int).T
                there = logits[:, rows, columns]  # all 0 outside a two-stage graph's windows
                labels[own] = (there.argmax(0) + 1) * there.any(0)
            elif "detections" in tile:
                table, point = tile["detections"], points[own, None]
                near = (table[:, :2] - _BOX_MARGIN <= point) & (
                    point <= table[:, 2:4] + _BOX_MARGIN
                )
                scores = near.all(2) * table[:, 4]
                labels[own] = table[scores.argmax(1), 5] * scores.any(1)
        return labels


def _checked_peak(tile: Outputs) -> float:
    if "summary" in tile:
        low, high, total = tile["summary"].tolist()
    else:
        low, high, total = float(tile["scores"].min()), float(tile["scores"].max()), 0
    if not (0 <= low <= high <= 1 + ROUNDING and math.isfinite(total)):  # a NaN fails every test
        raise NotInspected(Reason.INVALID_SCORE, "the model gave a NaN or a score outside 0–1")
    return high
