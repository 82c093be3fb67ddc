"""The station: cameras in, outcomes out, and the controls that its services use."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from edge_app.bundle import Bundle
from edge_app.errors import LineguardError, Reason
from edge_app.frame import Frame
from edge_app.sources.capture import Capture
from edge_app.sources.settings import Kind
from edge_app.station.alarms import Alarms
from edge_app.station.commissioning import commission_beside_the_line
from edge_app.station.config import CameraSettings, StationConfig
from edge_app.station.control import ControlServer
from edge_app.station.lane import Lane, Shift
from edge_app.station.ledger import Job, Ledger
from edge_app.station.memory import Choice
from edge_app.station.publisher import Publisher
from edge_app.station.records.history import History
from edge_app.station.records.journal import Journal
from edge_app.station.services import configured_services
from edge_app.station.setup import Fitting, Setup
from edge_app.station.state import Camera, Outcome, Service, State

MAX_ID_LENGTH = 256
_TICK_SECONDS = 0.05
_HUNG_SECONDS = 2.0


class Station:
    """It runs on threads of its own from `start` to `stop`, or inside a `with` block.

    `subscribe` before starting to hear every outcome. All else may be called from any thread.
    """

    def __init__(self, config: StationConfig, config_path: Path | None = None) -> None:
        self.config = config
        self.config_path = config_path
        self.history = History(config.data_folder)
        self.services: list[Service] = []
        self._deadline = config.deadline_ms / 1000
        self._simulated = any(camera.source.kind is Kind.SIMULATOR for camera in config.cameras)
        self._listeners: list[Callable[[Outcome], None]] = []
        self._lanes: dict[str, Lane] = {}
        self._shifts: dict[str, Shift] = {}
        self._line_stopped = False
        self._inspecting = False
        self._stack = ExitStack()
        self._stopping = threading.Event()
        self._choosing = threading.Lock()
        self._swapping = threading.Lock()
        self._triggering = threading.Lock()
        self._winding_up = threading.Lock()

    def start(self) -> None:
        """Return once every bundle is loaded and every service is serving."""
        with ExitStack() as stack:
            self._journal = Journal(self.config, stack)
            self._memory = self._journal.memory
            self._alarms = Alarms(self.record_event)
            self._publisher = Publisher(self.config, self._journal, self._alarms)
            self._publisher.listeners = self._listeners
            self._ledger = Ledger(self._publisher.publish)
            stack.callback(self._ledger.abandon)
            self._load(stack)
            for service in (*configured_services(self.config, self), ControlServer(self)):
                service.start()
                stack.callback(service.stop)
                self.services.append(service)
            self._begin(stack)
            self._stack = stack.pop_all()

    def stop(self) -> None:
        """Give every open trigger its outcome, write the records, and free the cameras."""
        with self._winding_up:
            self._stack.close()

    def __enter__(self) -> "Station":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def finished(self) -> bool:
        """Whether it was stopped, or its sources were recordings and all have ended."""
        return self._stopping.is_set() or all(lane.finished for lane in self._lanes.values())

    @property
    def url(self) -> str | None:
        """The address of the operator's screen."""
        return getattr(self.services[0], "url", None) if self.config.web.enabled else None

    def state(self) -> State:
        setup, remembered, lanes = self._setup, self._memory.now, self._lanes.values()
        counts, latest = self._publisher.tally
        cameras = tuple(
            Camera(
                name,
                self._lanes[name].capture.connected,
                fitting.bundle,
                {allowed: setup.profile(name, allowed) for allowed in setup.allowed},
            )
            for name, fitting in setup.fittings.items()
        )
        held = self._publisher.held
        working = self._inspecting and not any(map(self._is_hung, lanes))
        return State(
            name=self.config.name,
            triggered=self.config.triggered,
            ready=working and not held and all(camera.connected for camera in cameras),
            heartbeat=min(lane.beats for lane in lanes),
            shadow=self.config.shadow,
            line_stopped=self._line_stopped,
            coil_id=remembered.coil_id,
            active_profile=setup.active,
            allowed_profiles=setup.allowed,
            cameras=cameras,
            doubt=remembered.doubt,
            alarms=self._alarms.standing,
            counts=counts,
            latest=latest,
            simulated=self._simulated,
            held=held,
        )

    def subscribe(self, listener: Callable[[Outcome], None]) -> None:
        self._listeners.append(listener)

    def trigger(self, part_id: str) -> None:
        with self._triggering:
            now, coil_id = time.monotonic(), self._memory.now.coil_id
            job = Job(tuple(self._lanes), self._setup, now, now + self._deadline, coil_id, part_id)
            if self._inspecting and self.config.triggered:
                self._ledger.open(job)
                for lane in self._lanes.values():
                    lane.triggers.put(job)
                return
            why = "the station is not running" if self.config.triggered else "its mode is strip"
            job.views = {name: job.fault(name, Reason.NOT_READY, why) for name in job.cameras}
            job.deadline = now
            self._ledger.open(job)

    def use_profile(self, name: str, actor: str) -> None:
        with self._choosing:
            old, self._setup = self._setup, self._setup.using(name.strip().lower())
            new = self._setup.active
            self._memory.update(profile=Choice(chosen=new, configured=self.config.profile))
            if new != old.active:
                self.record_event("profile", actor, f"{old.active} -> {new}")

    def set_coil(self, coil_id: str | None, actor: str) -> None:
        coil_id = coil_id or None
        if coil_id != self._memory.now.coil_id:
            self._memory.update(coil_id=coil_id and checked_id(coil_id))
            self.record_event("coil", actor, coil_id or "none")

    def set_line_stopped(self, stopped: bool, actor: str) -> None:
        if stopped != self._line_stopped:
            self._line_stopped = stopped
            for lane in self._lanes.values():
                lane.capture.line_stopped = stopped
            self.record_event("line", actor, "stopped" if stopped else "running")

    def raise_alarm(self, code: str, message: str) -> None:
        self._alarms.set(code, message)

    def clear_alarm(self, code: str) -> None:
        self._alarms.set(code, None)

    def raise_doubt(self, message: str) -> None:
        if message != self._memory.now.doubt:
            self._memory.update(doubt=message)
            self.record_event("doubt", "station", message)

    def acknowledge_doubt(self, actor: str) -> None:
        if (doubt := self._memory.now.doubt) is not None:
            self._memory.update(doubt=None)
            self.record_event("acknowledge", actor, doubt)

    def record_event(self, kind: str, actor: str, detail: str) -> None:
        self._journal.add_event(kind, actor, detail)

    def swap(self, actor: str, bundle: Path | None = None, camera: str | None = None) -> None:
        """Commission a bundle, load it, and only then change over, between two frames.

        With no bundle, the running ones are read again, which takes in a recalibration.
        Whatever goes wrong, the old bundle keeps running. It returns when all is done.
        """
        cameras = [
            c for c in self.config.cameras if camera is None or c.name.lower() == camera.lower()
        ]
        if not cameras or (bundle and len(cameras) > 1):
            raise LineguardError(f"Say which camera with --camera: {', '.join(self._lanes)}.")
        if not self._swapping.acquire(blocking=False):
            raise LineguardError("Another swap is under way. Wait for it to end.")
        try:
            self._swap(cameras, bundle, actor)
        except LineguardError as error:
            self.record_event("swap-refused", actor, str(error))
            raise LineguardError(f"Nothing was swapped. {error}") from error
        finally:
            self._swapping.release()

    def _swap(self, cameras: list[CameraSettings], bundle: Path | None, actor: str) -> None:
        shifts = {}
        with ExitStack() as unused:
            for camera in cameras:
                running = self._setup.fittings[camera.name]
                path = Bundle.open(bundle or running.bundle.path).path
                camera = camera.model_copy(update={"backend": running.runtime.backend})
                commission_beside_the_line(path, running.runtime.backend, camera.precision)
                shift = Shift(self._lanes[camera.name], Fitting.read(camera, path))
                unused.callback(shift.end)
                shift.wait_until_loaded()
                shifts[camera.name] = shift
            with self._choosing:
                if not self._inspecting:
                    raise LineguardError("The station is not running.")
                fittings = {name: s.fitting for name, s in {**self._shifts, **shifts}.items()}
                self._setup = Setup.of(self.config, fittings, self._setup.active)
                unused.pop_all()
                for name, shift in shifts.items():
                    shift.begin(after=self._shifts[name])
                old, self._shifts = self._shifts, {**self._shifts, **shifts}
        chosen = {
            c.name: Choice(chosen=str(fittings[c.name].bundle.path), configured=str(c.bundle))
            for c in self.config.cameras
        }
        self._memory.update(bundles=chosen)
        for name in shifts:
            old[name].join(_HUNG_SECONDS + self._deadline)
            self.record_event("swap", actor, self._setup.describe(name))

    def _load(self, stack: ExitStack) -> None:
        """Cameras connect while the bundles load."""
        config, remembered = self.config, self._memory.now
        for camera in config.cameras:
            bookmark = config.data_folder / f"{camera.name}.bookmark"
            capture = stack.enter_context(Capture(camera.source, camera.name, bookmark))
            job_for = None if config.triggered else self._open_job
            self._lanes[camera.name] = Lane(capture, self._ledger, job_for)
        fittings = {
            camera.name: Fitting.read(camera, remembered.bundle(camera.name, camera.bundle))
            for camera in config.cameras
        }
        self._setup = Setup.of(config, fittings, config.profile)
        if remembered.profile and (name := remembered.profile.unless_edited(config.profile)):
            try:
                self._setup = self._setup.using(name)
            except LineguardError:
                detail = f"{name} -> {self._setup.active}, since it is no longer allowed"
                self.record_event("profile", "station", detail)
        stack.callback(self._end_shifts)
        for name, fitting in fittings.items():
            self._shifts[name] = Shift(self._lanes[name], fitting)
            self._shifts[name].wait_until_loaded()

    def _begin(self, stack: ExitStack) -> None:
        for name, shift in self._shifts.items():
            self.record_event("start", "station", self._setup.describe(name))
            self._lanes[name].beat_at = time.monotonic()
            shift.begin()
        self._inspecting = True
        supervisor = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        supervisor.start()
        stack.callback(self.record_event, "stop", "station", "a clean stop")
        stack.callback(self._ledger.abandon)
        stack.callback(supervisor.join)
        stack.callback(self._end_shifts)

    def _end_shifts(self) -> None:
        with self._choosing, self._triggering:
            self._inspecting = False
            self._stopping.set()
        for shift in self._shifts.values():
            shift.end()
        for shift in self._shifts.values():
            shift.join(_HUNG_SECONDS)

    def _open_job(self, frame: Frame) -> Job:
        live = self._lanes[frame.camera].capture.settings.live
        deadline = frame.captured_clock + self._deadline if live else math.inf
        job = Job(
            (frame.camera,), self._setup, frame.captured_clock, deadline, self._memory.now.coil_id
        )
        job.frames[frame.camera] = frame
        self._ledger.open(job)
        return job

    def _is_hung(self, lane: Lane) -> bool:
        return time.monotonic() - lane.beat_at > max(_HUNG_SECONDS, self._deadline)

    def _supervise(self) -> None:
        """Keep deadlines and raise alarms, which an inspection loop that hangs cannot do."""
        pause = 0.0
        while not self._stopping.wait(pause):
            for code, writer in self._journal.writers.items():
                self._alarms.set(code, writer.fault)
            for name, lane in self._lanes.items():
                hung = "the inspection loop does not answer" if self._is_hung(lane) else None
                problem = hung or lane.capture.problem or self._publisher.failing(name)
                self._alarms.set(f"camera:{name}", problem and f"{name}: {problem}")
            pause = min(self._ledger.expire() - time.monotonic(), self._deadline, _TICK_SECONDS)


def checked_id(text: str) -> str:
    if len(text) > MAX_ID_LENGTH or not text.isprintable():
        raise LineguardError(f"An id is up to {MAX_ID_LENGTH} printable characters.")
    return text
