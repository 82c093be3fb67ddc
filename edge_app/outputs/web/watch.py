"""What the station has done lately: the word for the screen, and whether it is alive."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from edge_app.inspection.verdicts import Verdict, severity
from edge_app.outputs.web.picture import Picture
from edge_app.outputs.web.rates import LastMinute, Rates
from edge_app.sources.settings import REPLAYS
from edge_app.station.sinks import Delivery
from edge_app.station.state import State
from edge_app.station.ticket import Ticket

PASS_SECONDS = 3  # an older PASS is never shown
HOLD_SECONDS = 1  # what did not pass stays up long enough to be read
STALL_SECONDS = 5

Status = Literal[
    "PASS", "REVIEW", "REJECT", "NOT_INSPECTED", "WAITING", "LINE_STOPPED", "NOT_READY", "STALLED"
]


@dataclass(frozen=True, eq=False, slots=True)
class Shown(Delivery):
    """With pictures, by camera, in place of its evidence."""

    pictures: Mapping[str, Picture] = field(default_factory=dict)

    @classmethod
    def of(cls, delivery: Delivery) -> "Shown":
        pictures = {result.frame.camera: Picture.of(result) for result in delivery.evidence}
        return cls(delivery.ticket, delivery.outcome, delivery.decided_clock, pictures=pictures)


@dataclass(frozen=True)
class Glance:
    state: State
    now: float
    status: Status
    shown: Delivery | None  # what the status is about
    by_camera: Mapping[str, Shown]  # on a strip, each camera has outcomes of its own
    last_stopped: Mapping[Verdict, Delivery]  # the latest REVIEW and the latest REJECT
    rates: Rates

    @property
    def views(self) -> dict[str, Picture]:
        return {
            camera: shown.pictures[camera]
            for camera, shown in self.by_camera.items()
            if camera in shown.pictures
        }


class Watch:
    """`hear` runs on its sink's thread. The rest runs on the server's, a few times a second."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest: dict[str, Shown] = {}
        self._held: dict[str, Shown] = {}
        self._last_stopped: dict[Verdict, Delivery] = {}
        self._heartbeat = -1, clock()
        self._minute = LastMinute(clock())

    def hear(self, delivery: Delivery) -> None:
        outcome, cameras = delivery.outcome, delivery.ticket.cameras
        shown, held = Shown.of(delivery), self._held.get(cameras[0])
        if outcome.verdict is not Verdict.PASS and not (
            held
            and delivery.decided_clock - held.decided_clock < HOLD_SECONDS
            and severity(held.outcome.verdict) > severity(outcome.verdict)
        ):
            self._held = self._held | dict.fromkeys(cameras, shown)
        # The frames of a strip that stands still must not replace the one that stopped it.
        if outcome.verdict.stops and not outcome.line_stopped:
            stopped = replace(shown, pictures={})
            self._last_stopped = self._last_stopped | {outcome.verdict: stopped}
        self._latest = self._latest | dict.fromkeys(cameras, shown)
        self._minute.add(delivery)

    def glance(self, state: State) -> Glance:
        latest, held, now = self._latest, self._held, self._clock()
        if state.heartbeat != self._heartbeat[0]:
            self._heartbeat = state.heartbeat, now
        latest = latest | {c: one for c, one in held.items() if age(one, now) < HOLD_SECONDS}
        status, shown = _status(state, list(latest.values()), now)
        if now - self._heartbeat[1] > STALL_SECONDS:
            status = "STALLED"
        rates = self._minute.rates(now)
        return Glance(state, now, status, shown, latest, self._last_stopped, rates)


def age(delivery: Delivery, now: float) -> float:
    """A strip's PASS is as old as its picture, however long that waited for its verdict."""
    ticket = delivery.ticket
    if delivery.outcome.verdict is not Verdict.PASS or ticket.trigger or _is_read_ahead(ticket):
        return now - delivery.decided_clock
    return now - ticket.opened


def _is_read_ahead(ticket: Ticket) -> bool:
    """A recording has no deadline. Nor has a watched folder, but it shows the present."""
    if math.isfinite(ticket.deadline):
        return False
    return ticket.product.cameras[ticket.cameras[0]].settings.source.kind in REPLAYS


def _status(state: State, latest: list[Delivery], now: float) -> tuple[Status, Delivery | None]:
    newest_first = sorted(latest, key=lambda one: age(one, now))
    fresh = [one for one in newest_first if age(one, now) < PASS_SECONDS]
    worst = max(fresh, key=lambda one: severity(one.outcome.verdict), default=None)
    if worst and worst.outcome.verdict is not Verdict.PASS:
        return worst.outcome.verdict.value, worst
    oldest = newest_first[-1] if latest else None
    if not state.ready:
        return "NOT_READY", oldest
    if state.line_stopped:
        return "LINE_STOPPED", oldest
    if len(fresh) == len(state.cameras):
        return "PASS", fresh[0]
    # A part that must not go on stays up until the next one.
    if oldest and state.triggered and oldest.outcome.verdict is not Verdict.PASS:
        return oldest.outcome.verdict.value, oldest
    return "WAITING", oldest
