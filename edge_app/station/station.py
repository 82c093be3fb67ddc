"""The station: its workers and its coordinator put together, and the controls that services use."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from edge_app.sources.settings import Kind
from edge_app.station.camera_worker import CameraWorker
from edge_app.station.coils.passage import Passage
from edge_app.station.coordinator import Coordinator
from edge_app.station.line import Line
from edge_app.station.outcome import Outcome
from edge_app.station.product import Product
from edge_app.station.saved_state import SavedState, StateWriter
from edge_app.station.scorer import Scorer
from edge_app.station.sequence import SequenceNumbers
from edge_app.station.settings import StationSettings
from edge_app.station.sinks import Delivery, Sink, SinkQueue
from edge_app.station.state import Camera, State
from edge_app.station.supervisor import HUNG_SECONDS, Supervisor
from edge_app.station.swap import swap_bundles
from edge_app.station.switches import Switches
from edge_app.station.ticket import Trigger
from edge_app.system.clock import Clock
from edge_app.system.errors import LineguardError
from edge_app.system.writer import Writer

_DRAIN_SECONDS = 5.0  # for the sinks to hear the last outcomes
_QUIET_SECONDS = 1.0  # after a coil's end, in which a frame of it may still be on its way


class Station(Switches):
    """Making it loads every product. It inspects from `begin` to `end`; `stack` frees it."""

    def __init__(
        self,
        settings: StationSettings,
        sequence: SequenceNumbers,
        writers: Mapping[str, Writer],  # the outputs', by the code of their alarm
        record_event: Callable[[str, str, str], None],
        holds_in_doubt: bool,
        clock: Clock,
        stack: ExitStack,
    ) -> None:
        super().__init__(settings, record_event, clock)
        self._made_at = clock.steady()
        self._deadline = settings.deadline_ms / 1000
        self._simulated = any(camera.source.kind is Kind.SIMULATOR for camera in settings.cameras)
        self._running = self._ended = False
        self._answers: dict[Trigger, Future[Outcome]] = {}
        self._sinks: list[SinkQueue] = []
        self._triggering = threading.Lock()  # so that each worker hears triggers in their order
        self._swapping = threading.Lock()
        self._workers: dict[str, CameraWorker] = {}
        self._coordinator = coordinator = Coordinator(
            settings, self._restore(), sequence.next, self._sinks, clock, holds_in_doubt
        )
        state_writer = StateWriter(settings.data_folder, lambda: coordinator.line)
        self.writers = writers = {**writers, "sequence": sequence, "state": state_writer}
        self._supervisor = Supervisor(
            coordinator, self._workers, self._sinks, writers, self._alarms, self._deadline, clock
        )
        stack.callback(self._close)
        self._load(stack)
        state_writer.start()
        stack.callback(state_writer.stop)
        self.subscribe(self._supervisor.sink)
        self.subscribe(Sink("answers", self._answer, pause=0 if settings.triggered else 0.2))

    def _restore(self) -> Line:
        saved = SavedState.read(self.settings.data_folder)
        line = saved.restored(self.settings)
        for product in line.products.values():
            last = saved.of_product(product.name).profile
            if last and last.chosen != product.active:
                change = f"{last.chosen} -> {product.active}"
                detail = f"{change}, as the config or the bundle has changed"
                self.record_event("profile", "station", self._about(product, detail))
        return self._with_coil(line, line.coil_id, restored=True)

    def _load(self, stack: ExitStack) -> None:
        settings, coordinator = self.settings, self._coordinator
        for name in coordinator.line.product.cameras:
            worker = self._workers[name] = CameraWorker(
                name, settings.triggered, settings.data_folder, coordinator, self.clock
            )
            for product in coordinator.line.products.values():
                scorer = Scorer(product.cameras[name], coordinator, self.clock)
                worker.scorers[product.cameras[name]] = scorer
                scorer.wait_until_loaded()

    def begin(self) -> None:
        line = self._coordinator.line
        shadow = "; SHADOW MODE: every outcome is OK to the plant" if self.settings.shadow else ""
        for product in line.products.values():
            for name in self._workers:
                detail = self._about(product, product.describe(name) + shadow)
                self.record_event("start", "station", detail)
        self._show_refusal()
        for worker in self._workers.values():
            worker.start()
        self._supervisor.start()
        self._running = True

    def end(self) -> None:
        """Each open trigger, and each frame that a live camera has taken, gets its outcome."""
        with self._triggering:
            self._running = False
        for worker in self._workers.values():
            worker.stop(HUNG_SECONDS)
        self._supervisor.stop()
        for worker in self._workers.values():
            for scorer in worker.scorers.values():
                scorer.close(HUNG_SECONDS)
        self._coordinator.abandon()
        self._ended = True
        for queue in self._sinks:
            queue.hurry()
        patience = time.monotonic() + _DRAIN_SECONDS
        while not all(queue.idle for queue in self._sinks) and time.monotonic() < patience:
            time.sleep(0.005)

    def _close(self) -> None:
        """The sinks outlast `end`, since a service may trigger until it has stopped."""
        if not self._ended:
            self.end()
        patience = time.monotonic() + HUNG_SECONDS
        for queue in self._sinks:
            queue.close()
        for queue in self._sinks:
            queue.join(patience)

    @property
    def finished(self) -> bool:
        """Whether it has ended, or its sources were recordings and each frame has its outcome."""
        drained = all(worker.finished for worker in self._workers.values())
        return not self._running or (drained and self._coordinator.idle)

    @property
    def failure(self) -> str | None:
        """Why only a restart can help."""
        return self._supervisor.failure

    def state(self) -> State:
        coordinator, workers = self._coordinator, self._workers
        line, (counts, latest), held = coordinator.line, coordinator.tally, coordinator.held
        product = line.product
        cameras = tuple(
            Camera(name, workers[name].connected, setup.bundle, product.choices[name])
            for name, setup in product.cameras.items()
        )
        working = self._running and not any(map(self._supervisor.is_hung, workers.values()))
        sighted = all(camera.connected and workers[camera.name].in_step for camera in cameras)
        return State(
            name=self.settings.name,
            triggered=self.settings.triggered,
            ready=working and not (held or line.refusal) and sighted,
            heartbeat=int(1000 * (min(w.beat_at for w in workers.values()) - self._made_at)),
            shadow=self.settings.shadow,
            line_stopped=line.stopped,
            coil_id=line.coil_id,
            batch_id=line.batch_id,
            product=product,
            products=tuple(line.products.values()),
            product_refused=line.product_refused,
            profile_refused=line.profile_refused,
            cameras=cameras,
            alarms=self._alarms.standing,
            counts=counts,
            latest=latest,
            simulated=self._simulated,
            held=held,
            maps_coils=bool(self.track),
            grade=self.track.grade if self.track else None,
            grades=self.track.grades if self.track else (),
        )

    def has_delivered(self, passage: Passage) -> bool:
        """Whether a coil has ended, and its map has heard all that it will of it."""
        if passage.ended is None:
            return False
        alive_at = min(worker.beat_at for worker in self._workers.values())
        sources = (s.settings.source for s in self._coordinator.line.product.cameras.values())
        # A camera that was lost before the coil's end is known to be so only after its timeout.
        wait = _QUIET_SECONDS + max((s.longest_silence or 0 for s in sources if s.live), default=0)
        quiet = alive_at - max(passage.ended, passage.admitted_at) > wait
        if not quiet or self._coordinator.is_inspecting(passage):
            return False
        return all(queue.idle for queue in self._sinks if queue.sink.name == "coils")

    def subscribe(self, sink: Sink) -> None:
        self._sinks.append(SinkQueue(sink))

    def trigger(self, trigger: Trigger) -> None:
        with self._triggering:
            refusal = None
            if not self.settings.triggered:
                refusal = "the station inspects a strip, not parts"
            elif not self._running:
                refusal = "the station is not running"
            ticket = self._coordinator.admit_part(trigger, refusal)
            for worker in self._workers.values():
                worker.expect(ticket)

    def inspect_part(self, part_id: str, actor: str) -> Future[Outcome]:
        trigger = Trigger(part_id, actor)
        answer = self._answers[trigger] = Future()
        answer.set_running_or_notify_cancel()  # so that a late outcome can always be set
        self.trigger(trigger)
        return answer

    def _answer(self, delivery: Delivery) -> None:
        if (trigger := delivery.ticket.trigger) and (answer := self._answers.pop(trigger, None)):
            answer.set_result(delivery.outcome)

    def swap(
        self,
        actor: str,
        bundle: Path | None = None,
        camera: str | None = None,
        product: str | None = None,
    ) -> Product:
        """Commission a bundle, load it, and only then change over, between two frames.

        With no bundle, the running ones are read again, which takes in a recalibration.
        Whatever goes wrong, the old bundle keeps running. It returns when all is done.
        """
        workers = {n: w for n, w in self._workers.items() if (camera or n).lower() == n.lower()}
        if not workers or (bundle and len(workers) > 1):
            raise LineguardError(f"Say which camera with --camera: {', '.join(self._workers)}.")
        if not self._swapping.acquire(blocking=False):
            raise LineguardError("Another swap is under way. Wait for it to end.")
        try:
            line = self._coordinator.line
            swapped = swap_bundles(
                line.find(product) if product else line.product,
                workers,
                bundle and bundle.absolute(),
                self._coordinator,
                self._deadline,
                self.clock,
            )
        except (LineguardError, OSError) as error:
            self.record_event("swap-refused", actor, str(error))
            raise LineguardError(f"Nothing was swapped. {error}") from error
        finally:
            self._swapping.release()
        for name in workers:
            self.record_event("swap", actor, self._about(swapped, swapped.describe(name)))
        return swapped
