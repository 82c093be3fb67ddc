"""What the network said of one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_app.backends import Outputs
from edge_app.errors import NotInspected, Reason
from edge_app.preprocessing import Layout

# Resizing averages scores, so it can exceed their peak only by rounding, and by far less than this.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """The tiles' outputs. They are joined only on demand, which a clean frame never needs."""

    layout: Layout
    outputs: list[Outputs]
    peak: float  # the highest score in any tile

    @classmethod
    def from_outputs(cls, layout: Layout, outputs: list[Outputs]) -> "ScoreMap":
        peak = 0.0
        for tile in outputs:
            low, high = float(tile["scores"].min()), float(tile["scores"].max())
            if not 0 <= low <= high <= 1 + _ROUNDING:  # a NaN fails every comparison
                raise NotInspected(
                    Reason.INVALID_SCORE, "the model gave a NaN or a score outside 0–1"
                )
            peak = max(peak, high)
        return cls(layout, outputs, peak)

    @cached_property
    def values(self) -> np.ndarray:
        """One float32 in [0, 1] for each pixel of the frame."""
        values = self.layout.stitch([tile["scores"][0] for tile in self.outputs])
        return np.minimum(values, 1) if self.peak > 1 - _ROUNDING else values

    @property
    def budget_full(self) -> bool:
        return any(tile["budget_full"][0] > 0 for tile in self.outputs if "budget_full" in tile)

    def flagged(self, threshold: float) -> np.ndarray | None:
        """The flagged set as a boolean image, or None where it is empty."""
        if self.peak * (1 + _ROUNDING) < threshold:
            return None
        flagged = self.values >= np.float32(threshold)
        return flagged if flagged.any() else None

    def class_at(self, x: int, y: int) -> int | None:
        """The class (1, 2, ...) that the model gives a pixel of the frame, if it gives any."""
        index, u, v = self.layout.locate(x + 0.5, y + 0.5)
        tile = self.outputs[index]
        if "classes" in tile:
            logits = tile["classes"][0]
            width, height = self.layout.input_size
            row, column = int(v * logits.shape[1] / height), int(u * logits.shape[2] / width)
            return int(logits[:, row, column].argmax()) + 1
        if "detections" in tile:
            x0, y0, x1, y1, score, label = tile["detections"].T
            score = score * ((x0 - 2 <= u) & (u <= x1 + 2) & (y0 - 2 <= v) & (v <= y1 + 2))
            return int(label[score.argmax()]) if score.max() > 0 else None
        return None
