"""Frames from a child process, which is killed when it hangs and started again with back-off."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from edge_app.inspection.frame import Frame
from edge_app.sources.backlog import Backlog
from edge_app.sources.bookmark import Bookmark
from edge_app.sources.channel import Channel
from edge_app.sources.child import Child
from edge_app.sources.outage import OutageCount
from edge_app.sources.redaction import redact
from edge_app.sources.replay import require_files
from edge_app.sources.settings import CAMERAS, REPLAYS, Kind, SourceSettings
from edge_app.sources.shot import Shot
from edge_app.system.errors import LineguardError, Reason

log = logging.getLogger(__name__)

BACK_OFF = (0.1, 0.25, 0.5, 1.0)  # seconds before each new attempt; the last repeats
OPEN_SECONDS = 20.0  # to open a source, or to read one file
_REMINDER_SECONDS = 0.75  # between the faults that say that an outage goes on
_TICK_SECONDS = 0.1
# These leave nothing behind when they cannot be opened, so the same process may try again.
_CLEAN_REFUSALS = (Kind.RTSP, Kind.V4L2)
_MOST_REFUSALS = 100
_READ_AHEAD = 8, 16 << 20  # frames and bytes, where the source can wait


class Capture:
    """One source's frames in order. Each frame that is lost, in an outage too, has a fault.

    A live source drops its oldest frames when the reader is slow; any other waits for it.
    Starting does not wait for the camera. Any thread may call any method.
    `bookmark` is a file in which a watched folder keeps its place across restarts.
    `at_rest` says when a camera that a wire or an encoder drives has reason to be silent.
    """

    def __init__(
        self,
        source: SourceSettings | Path | str,
        camera: str = "camera",
        bookmark: Path | None = None,
        at_rest: Callable[[], bool] = lambda: False,
    ) -> None:
        self.settings = SourceSettings.of(source)
        require_files(self.settings)
        self.camera = camera
        self.connected = False
        self.connected_at = math.inf  # when it last became so
        self.problem: str | None = None  # why it is not connected, with no password in it
        self.warnings: list[str] = []  # settings that the camera did not take
        self._kind, self._live = self.settings.kind, self.settings.live
        self._at_rest = at_rest
        self._driven = self._kind in CAMERAS and not self.settings.free_running
        self._backlog = Backlog(self.settings.buffer) if self._live else Backlog(*_READ_AHEAD)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._answered = threading.Event()  # the first attempt has connected or failed
        self._first_problem: str | None = None
        self._ended = False
        watched = self._kind is Kind.WATCHED
        self._bookmark = Bookmark(bookmark, self.settings.path) if watched else None
        self._position = 0
        self._reminder = 0.0
        self._outage = OutageCount(self.settings.frame_rate)
        self._child: Child | None = None
        self._refusals = 0  # in a row, by that child
        self._thread = threading.Thread(target=self._supervise, name=camera, daemon=True)

    def start(self) -> None:
        if self._bookmark:
            self._bookmark.start()
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            if self._child:
                self._child.interrupt()
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join()
        if self._bookmark:
            self._bookmark.stop()

    def __enter__(self) -> "Capture":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def finished(self) -> bool:
        """Whether the source has ended, or was closed, and all its frames have been read."""
        return self._ended and not self._backlog

    @property
    def bookmark_fault(self) -> str | None:
        return self._bookmark.fault if self._bookmark else None

    def read(self, timeout: float | None = None) -> Frame | None:
        """The next frame, or None if there is none in `timeout` seconds or it has `finished`."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        with self._changed:
            while not (self._backlog or self._ended):
                now = time.monotonic()
                if self.problem and self._kind not in REPLAYS and now >= self._reminder:
                    self._mark_outage(self.problem)
                elif now >= deadline:
                    break
                else:
                    self._changed.wait(min(deadline - now, _TICK_SECONDS))
            return self._take()

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.read, None)

    def require_frames(self) -> None:
        """Wait for the first attempt to connect. If that fails, close and say why."""
        self._answered.wait()
        if self._first_problem:
            self.close()
            raise LineguardError(self._first_problem)

    def _take(self) -> Frame | None:
        if not self._backlog:
            return None
        shot, sequence = self._backlog.take()
        if self._bookmark and shot.name and shot.stamp:
            self._bookmark.hand_over(shot.name)
        if not self._live and self._backlog.half_empty:  # a refill in bursts costs the reader less
            self._changed.notify_all()
        return shot.frame(self.camera, sequence, self._live)

    def _supervise(self) -> None:
        failures, pause = 0, 0.0
        try:
            while not self._closing.is_set():
                problem = self._attempt(pause)
                if problem is None or self._closing.is_set():
                    return
                failures = 0 if self.connected else failures + 1
                pause = BACK_OFF[min(failures, len(BACK_OFF) - 1)]
                if not self._report(redact(problem, self.settings.address)):
                    return
        finally:
            if self._child:
                self._child.stop()
            with self._changed:
                self.connected, self._ended = False, True
                self._answered.set()
                self._changed.notify_all()

    def _attempt(self, pause: float) -> str | None:
        """Open the source and read it. Returns why that failed, or None at the source's end."""
        refusals, self._refusals = self._refusals, 0
        if self._child and not refusals:
            self._child.stop()  # only now, so that a slow stop does not hold up the outage's report
        try:
            child = (refusals and self._child) or Child(self.camera, self.settings)
        except OSError as error:
            self._closing.wait(pause)
            return f"Cannot start the capture process: {error.strerror}."
        with self._changed:
            self._child = child
        try:
            if self._closing.wait(pause):  # meanwhile, the process loads its libraries
                return None
            problem = self._receive(child)
            refused = isinstance(problem, LineguardError) and not self.connected
            if refused and self._kind in _CLEAN_REFUSALS and refusals < _MOST_REFUSALS:
                self._refusals = refusals + 1
            return None if problem is None else str(problem)
        except (EOFError, ConnectionError):
            child.stop()
        finally:
            if not self._refusals:
                child.interrupt()
        code = child.process.returncode
        return f"The capture process ended with status {code}. {child.last_words}".strip()

    def _receive(self, child: Child) -> LineguardError | str | None:
        settings, channel = self.settings, child.channel
        channel.send((settings, self._bookmark.done() if self._bookmark else self._position))
        steady = settings.longest_silence or math.inf
        steady += 0 if self._kind in CAMERAS else OPEN_SECONDS
        patience = OPEN_SECONDS
        while self._hears(channel, patience):
            message = channel.receive()
            if isinstance(message, StopIteration):
                return None
            if isinstance(message, LineguardError):
                return message
            if isinstance(message, str):
                self._warn(message)
                continue
            if not self.connected:
                self._connect()
            if message:
                self._accept(channel.fill(*message))
            patience = steady
        return f"{settings} gave no frame for {patience:g} s. Check its cable and its power."

    def _accept(self, shot: Shot) -> None:
        self._position = shot.position
        if self._bookmark and shot.name and shot.stamp:
            (self._bookmark.receive if shot.count else self._bookmark.redate)(shot.name, shot.stamp)
        if shot.count:
            self._outage.add(shot)
            self._add(shot)

    def _hears(self, channel: Channel, patience: float) -> bool:
        silence = 0.0
        while not channel.wait(_TICK_SECONDS):
            excused = self._driven and self.connected and self._at_rest()
            silence = 0.0 if excused else silence + _TICK_SECONDS
            if silence >= patience or self._closing.is_set():
                return False
        return True

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            log.warning("%s: %s", self.camera, warning)

    def _connect(self) -> None:
        if self.problem:
            log.warning("%s is back.", self.camera)
        with self._changed:
            if self.problem and self._kind in CAMERAS and self._outage.period:
                self._mark_outage(self.problem, least=0)
            self._outage.restart()
            self.connected_at = time.monotonic()
            self.connected, self.problem = True, None
            self._answered.set()
            self._changed.notify_all()

    def _add(self, shot: Shot) -> None:
        with self._changed:
            if not self._live and self._backlog.full:
                self._changed.wait_for(lambda: self._backlog.half_empty or self._closing.is_set())
            if not self._closing.is_set():
                self._backlog.add(shot)
                self._changed.notify_all()

    def _mark_outage(self, problem: str, least: int = 1) -> None:
        """One fault for each frame that the camera would have given since the last."""
        recording = self._kind in REPLAYS
        shot = Shot.lost(Reason.UNREADABLE if recording else Reason.NO_CAMERA, problem)
        if self._live or not recording:
            shot.earliest = shot.clock
        pause = _REMINDER_SECONDS
        if self._kind in CAMERAS and self._outage.period:
            resting = self._driven and self._at_rest()
            shot.count = self._outage.missed(shot.clock, least, resting)
            pause = pause if resting else max(self._outage.period, _TICK_SECONDS)
        self._reminder = shot.clock + pause
        if shot.count:
            self._add(shot)

    def _report(self, problem: str) -> bool:
        """Mark the outage among the frames. Returns whether another attempt could help."""
        recording = self._kind in REPLAYS
        if problem != self.problem and not recording and self._answered.is_set():
            log.warning("%s: %s", self.camera, problem)
        with self._changed:
            began = self.problem is None
            self.connected, self.problem = False, problem
            if not self._answered.is_set():
                self._first_problem = problem
                self._answered.set()
            if began:
                self._mark_outage(problem)
        # A recording goes on after the frame that broke it, unless the next one does so too.
        self._position += recording
        return began or not recording
