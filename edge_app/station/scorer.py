"""One loaded bundle, on a thread of its own: a backend is made, used and closed on one thread."""

import logging
import math
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_app.inspection.frame import Frame
from edge_app.inspection.verdicts import Result
from edge_app.inspector import Inspector, Started
from edge_app.station.coils.seam import Seam
from edge_app.station.coordinator import Coordinator
from edge_app.station.product import CameraSetup
from edge_app.station.ticket import Ticket
from edge_app.system.clock import Clock
from edge_app.system.errors import LineguardError, NotInspected, Reason

log = logging.getLogger(__name__)

_PIXELS_IN_FLIGHT = 16 << 20  # each has four bytes of scores. One frame may have more
_MARGIN = 1.5  # on the time that scoring is expected to take
_QUICKEST = 1e-9  # seconds


@dataclass(frozen=True, slots=True)
class Job:
    ticket: Ticket
    frame: Frame
    frozen: NotInspected | None
    done: Callable[[], None]


class _Flight(NamedTuple):
    job: Job
    began: float
    place: int  # among the frames in flight when it began, from 1
    started: Started | Result


class Scorer:
    """Scores and decides each job, and hands the results to the coordinator in order.

    Frames that are already waiting overlap: one is prepared or measured while the backend runs
    others. A frame never waits for company.
    """

    def __init__(
        self,
        setup: CameraSetup,
        coordinator: Coordinator,
        clock: Clock,
        trial: np.ndarray | None = None,  # a picture that it must be able to score
    ) -> None:
        self.busy_since = math.inf
        self.backend_faults = 0  # in a row
        self.last_scored = trial
        self._setup = setup
        self._coordinator = coordinator
        self._clock = clock
        self._seam = Seam(setup.bundle.model.classes)
        self._depth = 1
        self._paces: deque[float] = deque()
        self._pace = _QUICKEST  # seconds for each frame, at the best of late
        self._flights: deque[_Flight] = deque()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._closing, self._closed = threading.Lock(), False
        self._loaded: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name=setup.settings.name, daemon=True)
        self._thread.start()

    def wait_until_loaded(self) -> None:
        """Raises whatever kept the bundle from loading, or from scoring its trial."""
        self._loaded.result()

    def depth_for(self, job: Job) -> int:
        """How many such frames may be in flight. Each then takes that many times as long."""
        ticket, frame = job.ticket, job.frame
        sides = () if frame.pixels is None else frame.pixels.shape[:2]
        in_time = (ticket.deadline - frame.captured_clock) / (2 * _MARGIN * self._pace)
        in_memory = _PIXELS_IN_FLIGHT / max(math.prod(sides), 1)
        return int(max(min(self._depth, in_time, in_memory), 1))

    def submit(self, job: Job) -> None:
        with self._closing:
            if self._closed:  # swapped out meanwhile. A file has no deadline that would end it
                self._coordinator.add_fault(job.ticket, job.frame.camera)
                job.done()
            else:
                self._jobs.put(job)

    def close(self, timeout: float) -> None:
        with self._closing:
            self._closed = True
            self._jobs.put(None)
        self._thread.join(timeout)

    def _run(self) -> None:
        try:
            with Inspector(self._setup.bundle, self._setup.runtime) as inspector:
                self._try_out(inspector)
                self._depth = inspector.depth
                # One stall slows every frame in flight, and must not pass for the pace.
                self._paces = deque([0.0], maxlen=self._depth + 2)
                self._loaded.set_result(None)
                while self._step(inspector):
                    pass
                while self._flights:
                    self._finish(inspector)
                self.busy_since = math.inf
        except Exception as error:  # each runtime has exceptions of its own
            if self._loaded.done():  # it stays busy, and so counts as hung
                log.exception("The inspection loop has failed.")
            elif isinstance(error, LineguardError):
                self._loaded.set_exception(error)
            else:
                cause = f"{self._setup.bundle.path} does not run on {self._setup.runtime}"
                self._loaded.set_exception(LineguardError(f"{cause}: {error}"))

    def _step(self, inspector: Inspector) -> bool:
        """Start a frame or finish one. False once it has been closed."""
        flights = self._flights
        if flights and (self._jobs.empty() or len(flights) >= self.depth_for(flights[0].job)):
            self._finish(inspector)
            return True
        if not flights:
            self.busy_since = math.inf
        if job := self._jobs.get():
            self._start(inspector, job)
        return job is not None

    def _start(self, inspector: Inspector, job: Job) -> None:
        self.busy_since = now = self._clock.steady()
        if not self._coordinator.waits_for(job.ticket, job.frame.camera):
            job.done()
        elif self._would_be_late(job, now):
            # Scoring a frame that will be late anyway would make the next one late too.
            self._coordinator.add_fault(job.ticket, job.frame.camera)
            job.done()
        else:
            place = len(self._flights) + 1
            self._flights.append(_Flight(job, now, place, _start(inspector, job)))

    def _would_be_late(self, job: Job, now: float) -> bool:
        ticket = job.ticket
        if now - job.frame.captured_clock <= (ticket.deadline - ticket.opened) / 10:
            return False  # it has not queued, and only scoring it shows whether the pace is back
        together = min(len(self._flights) + 1 + self._jobs.qsize(), self.depth_for(job))
        return now + _MARGIN * together * self._pace > ticket.deadline

    def _finish(self, inspector: Inspector) -> None:
        self.busy_since = self._clock.steady()
        job, began, place, started = self._flights.popleft()
        try:
            result = started if isinstance(started, Result) else inspector.finish(started)
            if self._coordinator.joins_seams:  # which may read more of the backend's outputs
                result = self._seam.join(result, job.ticket.line_stopped)
        except Exception as error:
            result = Result.not_inspected(job.frame, started.profile, _as_fault(error))
        failed = result.fault and result.fault.reason is Reason.BACKEND_FAULT
        self.backend_faults = self.backend_faults + 1 if failed else 0
        if result.fault is None:
            self.last_scored = job.frame.pixels
            self._paces.append((self._clock.steady() - began) / place)
            self._pace = max(min(self._paces), _QUICKEST)
        self._coordinator.add_result(job.ticket, result)
        job.done()

    def _try_out(self, inspector: Inspector) -> None:
        """The first run of a graph is slow, so it is not left to a frame that has a deadline."""
        for profile in self._setup.profiles.values():
            inspector.familiarity(profile)  # which refuses a bundle that has lost its frames
        settings = inspector.bundle.model.preprocessing
        width, height = settings.input_size
        try:
            if self.last_scored is not None:
                inspector.score(self.last_scored)
            else:
                blank = np.full((1, height, width, settings.channels), 128, np.uint8)
                inspector.infer([blank] * settings.tile_count)
        except NotInspected as error:
            raise LineguardError(
                f"{inspector.bundle.path} cannot inspect the frames of "
                f"'{self._setup.settings.name}': {error}. Export a bundle for this camera, or "
                "list it in the config as another product."
            ) from error


def _start(inspector: Inspector, job: Job) -> Started | Result:
    frame = job.frame
    profile = job.ticket.product.profile(frame.camera)
    try:
        if job.frozen is None:
            return inspector.start(frame, profile)
        assert frame.pixels is not None
        inspector.prepare(frame.pixels)  # a covered lens repeats itself too, and is the better name
    except Exception as error:
        return Result.not_inspected(frame, profile, _as_fault(error))
    return Result.not_inspected(frame, profile, job.frozen)


def _as_fault(error: Exception) -> NotInspected:
    """One frame's surprise must not end the loop."""
    if isinstance(error, NotInspected):
        return error
    return NotInspected(Reason.BACKEND_FAULT, f"{type(error).__name__}: {error}")
