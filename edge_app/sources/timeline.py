"""What a source's own timestamps say: which frames are missing, and how old each one is."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

_WINDOW = 15
_LEAST_INTERVALS = 5
_DRIFT = 1e-3  # a camera's clock may run this much slower than ours
_STEADY_FRAMES = 5
_LONGEST_CATCH_UP = 3.0  # seconds


class Gaps:
    """Counts the frames that are missing between timestamps.

    Unless it is `fixed`, the period is the shortest that the source has kept up. So a source that
    falls to half its rate is missing every other frame, however long that lasts.
    """

    def __init__(self, period: float | None = None, fixed: bool = False) -> None:
        self.period = period
        self._fixed = fixed
        self._learnt = math.inf
        self._intervals: deque[float] = deque(maxlen=_WINDOW)
        self._previous: float | None = None
        self._went_back = False

    @classmethod
    def like(cls, stamps: Sequence[float]) -> "Gaps":
        """For a recording, whose first timestamps can be read ahead."""
        intervals = [later - stamp for stamp, later in pairwise(stamps) if later > stamp]
        return cls(median_low(intervals) if intervals else None)

    def missing_before(self, stamp: float) -> int:
        previous, self._previous = self._previous, stamp
        if previous is None:
            return 0
        if stamp <= previous:  # one frame may be out of order; two mean that the clock went back
            self._previous, self._went_back = stamp if self._went_back else previous, True
            return 0
        self._went_back = False
        interval = stamp - previous
        missing = max(0, round(interval / self.period) - 1) if self.period else 0
        self._intervals.append(interval)
        if not self._fixed and len(self._intervals) >= _LEAST_INTERVALS:
            usual = median_low(self._intervals)
            if len(self._intervals) == _WINDOW:
                self._learnt = min(self._learnt, usual)
            self.period = min(self._learnt, usual)
        return missing


class ClockMap:
    """Places a camera's timestamps on our clock, by the frame that came the quickest.

    A frame that sat in a buffer so keeps its true age. On opening, every frame may have done so:
    until `caught_up`, the ages are too low.
    """

    def __init__(self) -> None:
        self.caught_up = False
        self._offset = math.inf
        self._first = self._last = math.nan
        self._stamp = math.nan
        self._steady = 0

    def place(self, stamp: float, arrival: float) -> float:
        if math.isnan(self._first):
            self._first = self._last = arrival
        elapsed = arrival - self._last
        allowed = self._offset + _DRIFT * elapsed
        # A backlog comes out faster than it was filmed, so each of its frames sets a new record.
        draining = allowed - (arrival - stamp) > (stamp - self._stamp) / 4
        self._steady = 0 if draining else self._steady + 1
        self._offset = min(allowed, arrival - stamp)
        self._last, self._stamp = arrival, stamp
        if self._steady > _STEADY_FRAMES or arrival - self._first > _LONGEST_CATCH_UP:
            self.caught_up = True
        return stamp + self._offset
