"""Timing several ways from frame to verdict against each other, in one interleaved run."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.streams import Size
from calibration_tool.calibration.bundles import calibrate_bundle
from edge_app.inspection.verdicts import Result, Verdict
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.profiles import PROFILES, Goal, Profile, ProfileBook, Risk
from edge_app.system.documents import write_document
from edge_app.system.errors import LineguardError, NotInspected
from export.camera import Camera
from export.pipeline import export_checkpoint
from export.training.checkpoint import Checkpoint, load_checkpoint

Contender = Callable[[np.ndarray], Result]

GOAL = Goal(risk=Risk.FNR, alpha=0.05)
STEEL_SIZE = 200, 200
SETTLE_SECONDS = 0.03  # for the last contender's threads to stop spinning


@dataclass
class Laps:
    milliseconds: list[float] = field(default_factory=list)
    verdicts: Counter[Verdict] = field(default_factory=Counter)

    @property
    def mean(self) -> float:
        return float(np.mean(self.milliseconds))

    @property
    def rejected(self) -> str:
        """The reject rate, with any frames that were not inspected."""
        lost = self.verdicts[Verdict.NOT_INSPECTED]
        rate = f"{self.verdicts[Verdict.REJECT] / self.verdicts.total():.0%}"
        return f"{rate} ({lost} not inspected)" if lost else rate


def race(
    contenders: Mapping[str, Contender], frames: Sequence[np.ndarray], turn: int
) -> dict[str, Laps]:
    """Each takes `turn` frames in its turn, so that a slow spell of the machine falls on all."""
    laps = {name: Laps() for name in contenders}
    for contender in contenders.values():
        _verdict(contender, frames[0])
    for start in range(0, len(frames), turn):
        for name, contender in contenders.items():
            time.sleep(SETTLE_SECONDS)
            for pixels in frames[start : start + turn]:
                began = time.perf_counter()
                verdict = _verdict(contender, pixels)
                laps[name].milliseconds.append(1000 * (time.perf_counter() - began))
                laps[name].verdicts[verdict] += 1
    return laps


def overlapped(inspector: Inspector, profile: Profile, frames: Sequence[np.ndarray]) -> float:
    """Mean milliseconds a frame, with several in flight."""
    time.sleep(SETTLE_SECONDS)
    began = time.perf_counter()
    count = sum(1 for _ in inspector.inspect_all(frames, profile))
    return 1000 * (time.perf_counter() - began) / count


def _verdict(contender: Contender, pixels: np.ndarray) -> Verdict:
    try:
        return contender(pixels).verdict
    except NotInspected:
        return Verdict.NOT_INSPECTED


def stock_checkpoint(shared: Path) -> Checkpoint:
    models = shared / "models"
    return load_checkpoint(models / "steel_maskrcnn.pth", f"{models / 'steel_factory.py'}:build")


class Entry:
    """A checkpoint exported with default settings, and calibrated on steel/calibration."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        data: Path,
        folder: Path,
        backend: str | None = None,
        precision: str | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self._folder = folder
        self._quantise_on = sorted((data / "steel/train/images").iterdir()) * (precision == "int8")
        self.steel = self._export(STEEL_SIZE)
        done = calibrate_bundle(
            self.steel, data / "steel/calibration", [GOAL], None, backend, precision
        )
        if done.refusals:
            raise LineguardError(done.refusals[GOAL.name])
        self.profile: Profile = done.profiles[GOAL.name]

    def open(self, size: Size) -> Inspector:
        """Other sizes have no labelled frames, so they borrow the threshold, for timing alone."""
        if size == STEEL_SIZE:
            return Inspector(self.steel, self.profile.runtime)
        bundle = self._export(size)
        borrowed = self.profile.model_copy(update={"model_hash": bundle.model_hash, "units": 0})
        write_document(bundle.path / PROFILES, ProfileBook(profiles=[borrowed]))
        return Inspector(bundle, borrowed.runtime)

    def _export(self, size: Size) -> Bundle:
        out = self._folder / name_of(size)
        return export_checkpoint(
            self.checkpoint, out, Camera(frame_size=size), quantise_on=self._quantise_on
        ).bundle


def through_api(inspector: Inspector) -> Contender:
    return partial(inspector.inspect, profile=inspector.profile(GOAL.name))


def name_of(size: Size) -> str:
    return f"{size[0]}×{size[1]}"
