"""The inspection loop. Each camera has its own, on the thread that owns its backend."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from edge_app.errors import LineguardError, NotInspected, Reason
from edge_app.frame import Frame
from edge_app.inspector import Inspector
from edge_app.profiles import Profile
from edge_app.sources.capture import Capture
from edge_app.station.ledger import Job, Ledger
from edge_app.station.setup import Fitting
from edge_app.verdicts import Result

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1


class Lane:
    """One camera's work. It passes from one `Shift` to the next when a bundle is swapped."""

    def __init__(
        self,
        capture: Capture,
        ledger: Ledger,
        job_for: Callable[[Frame], Job] | None,  # None where triggers open the jobs
    ) -> None:
        self.capture = capture
        self.triggers: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self.beats = 0
        self.beat_at = -math.inf
        self.finished = False
        self.inspected: np.ndarray | None = None  # the last picture that could be scored
        self._camera = capture.camera
        self._ledger = ledger
        self._job_for = job_for
        self._previous: np.ndarray | None = None
        self._usual_seconds = 0.0

    def step(self, inspector: Inspector, fitting: Fitting) -> None:
        """Serve one frame or one trigger, or return after a moment if there is none."""
        self._beat()
        job = self._next_frame(self._job_for) if self._job_for else self._next_trigger()
        if job:
            self._ledger.add_view(job, self._camera, self._view(job, inspector, fitting))

    def _beat(self) -> None:
        self.beats += 1
        self.beat_at = time.monotonic()

    def _next_frame(self, job_for: Callable[[Frame], Job]) -> Job | None:
        frame = self.capture.read(_IDLE_SECONDS)
        if frame:
            return job_for(frame)
        if self.capture.finished:
            self.finished = True
            time.sleep(_IDLE_SECONDS)
        return None

    def _next_trigger(self) -> Job | None:
        try:
            job = self.triggers.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            return None
        while job in self._ledger and (left := job.deadline - time.monotonic()) > 0:
            frame = self.capture.read_after(job.opened, min(left, _IDLE_SECONDS))
            if frame is None and self.capture.finished:
                fault = NotInspected(Reason.NO_CAMERA, "the source has ended")
                frame = Frame(None, self._camera, fault=fault)
            if frame:
                job.frames[self._camera] = replace(frame, part_id=job.part_id)
                break
            self._beat()
        return job

    def _view(self, job: Job, inspector: Inspector, fitting: Fitting) -> Result:
        frame = job.frames.get(self._camera)
        if frame is None:
            return job.late(self._camera)
        profile = fitting.profile(job.setup.active)
        if profile is None:
            return job.fault(self._camera, Reason.NOT_READY, "the bundle was being swapped")
        if frame.fault or frame.pixels is None:
            return inspector.inspect(frame, profile)
        frozen = self._is_frozen(frame.pixels)
        began = time.monotonic()
        if began + self._usual_seconds > job.deadline:
            # Inspecting a frame that will be late anyway would make the next one late too.
            self._usual_seconds *= 0.9
            return job.late(self._camera)
        result = _inspect(inspector, frame, profile, frozen)
        if result.fault is None:
            self.inspected = frame.pixels
            self._usual_seconds = 1.5 * (time.monotonic() - began)
        return result

    def _is_frozen(self, pixels: np.ndarray) -> bool:
        """A sensor's noise makes each frame differ. A codec can remove it from a still scene."""
        previous, self._previous = self._previous, pixels
        if previous is None or (self.capture.line_stopped and self._job_for):
            return False
        row = slice(len(pixels) // 2, len(pixels) // 2 + 1)
        return np.array_equal(pixels[row], previous[row]) and np.array_equal(pixels, previous)


def _inspect(inspector: Inspector, frame: Frame, profile: Profile, frozen: bool) -> Result:
    try:
        if not frozen:
            return inspector.inspect(frame, profile)
        assert frame.pixels is not None
        inspector.prepare(frame.pixels)  # a covered lens repeats itself too, and is the better name
        fault = NotInspected(Reason.FROZEN, "the frame is the same as the last, pixel for pixel")
    except NotInspected as error:
        fault = error
    except Exception as error:  # one frame's surprise must not end the loop
        fault = NotInspected(Reason.BACKEND_FAULT, f"{type(error).__name__}: {error}")
    return Result.not_inspected(frame, profile, fault)


class Shift:
    """One bundle's time on a lane. Its thread loads, runs and closes the backend."""

    def __init__(self, lane: Lane, fitting: Fitting) -> None:
        self.fitting = fitting
        self._lane = lane
        self._loaded: Future[None] = Future()
        self._decided = threading.Event()
        self._ending = False
        self._before: Shift | None = None
        self._off_duty = threading.Event()
        self._thread = threading.Thread(target=self._run, name=lane.capture.camera, daemon=True)
        self._thread.start()

    def wait_until_loaded(self) -> None:
        """Raises whatever kept the bundle from loading, or from scoring this camera's frames."""
        self._loaded.result()

    def begin(self, after: "Shift | None" = None) -> None:
        """Take the lane over between two frames."""
        self._before = after
        if after:
            after.end()
        self._decided.set()

    def end(self) -> None:
        self._ending = True
        self._decided.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        try:
            with Inspector(self.fitting.bundle, self.fitting.runtime) as inspector:
                self._try_out(inspector)
                self._loaded.set_result(None)
                self._decided.wait()
                if self._before:
                    self._before._off_duty.wait()
                    self._before = None
                while not self._ending:
                    self._lane.step(inspector, self.fitting)
                self._off_duty.set()
        except Exception as error:  # each runtime has exceptions of its own
            if self._loaded.done():
                log.exception("The inspection loop has failed.")
            elif isinstance(error, LineguardError):
                self._loaded.set_exception(error)
            else:
                cause = f"{self.fitting.bundle.path} does not run on {self.fitting.runtime}"
                self._loaded.set_exception(LineguardError(f"{cause}: {error}"))
        finally:
            self._off_duty.set()

    def _try_out(self, inspector: Inspector) -> None:
        """The first run of a graph is slow, so it is not left to a frame that has a deadline."""
        settings = inspector.bundle.model.preprocessing
        width, height = settings.input_size
        blank = np.full((1, height, width, settings.channels), 128, np.uint8)
        try:
            if self._lane.inspected is not None:
                inspector.score(self._lane.inspected)
            else:
                inspector.infer([blank])
        except NotInspected as error:
            raise LineguardError(
                f"{inspector.bundle.path} cannot inspect the frames of "
                f"'{self._lane.capture.camera}': {error}. Export a bundle for this camera."
            ) from error
