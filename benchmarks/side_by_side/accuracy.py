"""Flagged area on steel/test, at the threshold that steel/calibration gives for the goal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.contest import GOAL
from benchmarks.streams import as_bgr
from calibration_tool.api import Calibrator, Refusal
from calibration_tool.labels import read_dataset
from calibration_tool.method.counts import count_frame
from calibration_tool.method.measures import at_threshold, measured_price, measured_risk

HEADER = ["Threshold", "Test FNR", "Flagged area"]


@dataclass(frozen=True)
class Accuracy:
    threshold: float
    fnr: float
    flagged_area: float

    def cells(self) -> list[str]:
        return [f"{self.threshold:.3f}", f"{self.fnr:.3f}", f"{self.flagged_area:.2%}"]


def measure(score: Callable[[np.ndarray], np.ndarray], data: Path) -> Accuracy | Refusal:
    """Every contender is calibrated the same way: from its score maps, by the Python API."""
    frames, masks, groups = _split(data / "steel/calibration")
    try:
        guarantee = Calibrator(map(score, frames), masks, groups).calibrate(GOAL.risk, GOAL.alpha)
    except Refusal as refusal:
        return refusal
    units: dict = {}
    for pixels, mask, group in zip(*_split(data / "steel/test"), strict=True):
        units.setdefault(group, []).append(count_frame(score(pixels), mask))
    units = at_threshold(units, guarantee.threshold)
    return Accuracy(
        guarantee.threshold,
        measured_risk(units, GOAL.risk).value,
        measured_price(units, held_out=True).flagged_area.value,
    )


def test_frames(data: Path) -> list[np.ndarray]:
    return _split(data / "steel/test")[0]


@cache
def _split(path: Path) -> tuple[list[np.ndarray], list[np.ndarray], list[str]]:
    dataset = read_dataset(path)
    loaded = [sample.load() for sample in dataset.samples]
    return [as_bgr(x.pixels) for x in loaded], [x.labels for x in loaded], dataset.groups
