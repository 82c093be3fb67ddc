"""A plain Python loop over a stream, timed in spells so that others can take their turns."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.contest import SETTLE_SECONDS


class Loop:
    """Each spell goes on from where the last ended, and round again after the last frame."""

    def __init__(self, stops: Callable[[np.ndarray], bool], frames: Sequence[np.ndarray]) -> None:
        self._stops, self._frames = stops, frames
        self.laps: list[float] = []  # in milliseconds
        self.stopped: list[bool] = []
        stops(frames[0])  # the first call is slower

    def spell(self, seconds: float, least_frames: int = 1) -> None:
        time.sleep(SETTLE_SECONDS)
        until, enough = time.perf_counter() + seconds, len(self.laps) + least_frames
        while (began := time.perf_counter()) < until or len(self.laps) < enough:
            self.stopped.append(self._stops(self._frames[len(self.laps) % len(self._frames)]))
            self.laps.append(1000 * (time.perf_counter() - began))

    @property
    def mean(self) -> float:
        return statistics.mean(self.laps)
