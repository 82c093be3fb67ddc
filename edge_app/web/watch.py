"""What the station has done lately: the word for the screen, its rates, and whether it is alive."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from edge_app.station.state import Outcome, State
from edge_app.verdicts import Verdict

PASS_SECONDS = 3  # an older PASS is never shown
HOLD_SECONDS = 1  # on a strip, a frame that did not pass stays up long enough to be read
STALL_SECONDS = 5
RATE_SECONDS = 60

Status = Literal[
    "PASS", "REJECT", "NOT_INSPECTED", "WAITING", "LINE_STOPPED", "NOT_READY", "STALLED"
]


@dataclass(frozen=True)
class Rates:
    """Over the last minute. A share is None where there was nothing to take it of."""

    per_second: float
    reject_share: float | None  # of those inspected
    not_inspected_share: float | None


@dataclass(frozen=True)
class Glance:
    state: State
    status: Status
    shown: Outcome | None  # the outcome that the status and the pictures belong to
    age: float | None  # of `shown`, in seconds
    rates: Rates


class Watch:
    """`hear` runs on the inspection thread. The rest runs on the server's, a few times a second."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest: tuple[Outcome, float] | None = None
        self._latest_fail: tuple[Outcome, float] | None = None
        self._heartbeat = -1, clock()
        self._counts: deque[tuple[float, Mapping[Verdict, int]]] = deque()

    def hear(self, outcome: Outcome) -> None:
        heard = outcome, self._clock()
        if outcome.verdict is not Verdict.PASS:
            self._latest_fail = heard
        self._latest = heard

    def glance(self, state: State) -> Glance:
        now = self._clock()
        if state.heartbeat != self._heartbeat[0]:
            self._heartbeat = state.heartbeat, now
        heard, fail = self._latest, self._latest_fail
        if fail and not state.triggered and now - fail[1] < HOLD_SECONDS:
            heard = fail
        shown, age = (heard[0], max(now - heard[1], 0)) if heard else (None, None)
        fresh = shown if age is not None and age < PASS_SECONDS else None
        stalled = now - self._heartbeat[1] > STALL_SECONDS
        status = "STALLED" if stalled else _status(state, shown, fresh is not None)
        return Glance(state, status, shown, age, self._rates(now, state.counts))

    def _rates(self, now: float, counts: Mapping[Verdict, int]) -> Rates:
        if not self._counts or now - self._counts[-1][0] >= 1:
            self._counts.append((now, dict(counts)))
        while len(self._counts) > 1 and now - self._counts[0][0] > RATE_SECONDS:
            self._counts.popleft()
        then, before = self._counts[0]
        new = {verdict: counts.get(verdict, 0) - before.get(verdict, 0) for verdict in Verdict}
        total, inspected = sum(new.values()), new[Verdict.PASS] + new[Verdict.REJECT]
        return Rates(
            total / max(now - then, 1),
            new[Verdict.REJECT] / inspected if inspected else None,
            new[Verdict.NOT_INSPECTED] / total if total else None,
        )


def _status(state: State, shown: Outcome | None, fresh: bool) -> Status:
    if shown and fresh and shown.verdict is not Verdict.PASS:
        return shown.verdict.value
    if not state.ready:
        return "NOT_READY"
    if state.line_stopped:
        return "LINE_STOPPED"
    # A part that must not go on stays up until the next one.
    if shown and (fresh or (state.triggered and shown.verdict is not Verdict.PASS)):
        return shown.verdict.value
    return "WAITING"
