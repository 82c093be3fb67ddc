"""How outcomes leave the coordinator: each sink has a bounded queue and a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

from edge_app.inspection.verdicts import Result, Verdict
from edge_app.station.outcome import Outcome
from edge_app.station.ticket import Ticket

BRIEF_PAUSE = 0.08  # seconds, for a sink that takes evidence: each frame's scores wait with it
_ALWAYS_ROOM_FOR = 4  # deliveries with their evidence, however large the frames


@dataclass(frozen=True, eq=False, slots=True)
class Delivery:
    ticket: Ticket
    outcome: Outcome
    decided_clock: float  # by the steady clock
    # Each view's frame and measurement. Empty unless the sink asked for it and had room for it.
    evidence: tuple[Result, ...] = ()
    edges: tuple[float, float] | None = None  # a strip's, in the frame's pixels, where found

    @property
    def pixel_bytes(self) -> int:
        return sum(r.frame.pixels.nbytes for r in self.evidence if r.frame.pixels is not None)


@dataclass(frozen=True)
class Sink:
    """Something that hears outcomes, in order. However slow it is, no verdict waits for it."""

    name: str
    hear: Callable[[Delivery], None]
    evidence: Collection[Verdict] = ()  # the outcomes whose evidence it wants
    pause: float = 0.0  # seconds for which outcomes may gather, which spares a wake-up for each
    capacity: int = 10_000
    max_pixel_bytes: int = 32 << 20  # past this, outcomes come without their evidence
    # A sink that shows the present loses its oldest outcomes quietly. Any other loses the newest,
    # which raises an alarm. It can tell what it has missed from their sequence numbers.
    latest_only: bool = False


class SinkQueue:
    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self._waiting: deque[Delivery] = deque()
        self._pixel_bytes = 0
        self._overflowed = self._hearing = self._closing = False
        self._error: Exception | None = None
        self._changed = threading.Condition(threading.Lock())
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    @property
    def idle(self) -> bool:
        with self._changed:
            return not (self._waiting or self._hearing)

    @property
    def fault(self) -> str | None:
        if self._error:
            return f"The {self.sink.name} output failed: {self._error!r}. Restart the station."
        if self._overflowed:
            return f"The {self.sink.name} output does not keep up, and is missing outcomes."
        return None

    def put(self, delivery: Delivery) -> None:
        """It never waits for the sink."""
        sink = self.sink
        with self._changed:
            if len(self._waiting) >= sink.capacity:
                if not sink.latest_only:
                    self._overflowed = True
                    return
                self._pixel_bytes -= self._waiting.popleft().pixel_bytes
            room = self._pixel_bytes < sink.max_pixel_bytes or len(self._waiting) < _ALWAYS_ROOM_FOR
            if room and delivery.outcome.verdict in sink.evidence:
                self._pixel_bytes += delivery.pixel_bytes
            else:
                delivery = Delivery(
                    delivery.ticket, delivery.outcome, delivery.decided_clock, (), delivery.edges
                )
            self._waiting.append(delivery)
            if not sink.pause or 2 * self._pixel_bytes > sink.max_pixel_bytes:
                self._changed.notify()

    def hurry(self) -> None:
        """Cut its pause short."""
        with self._changed:
            self._changed.notify()

    def close(self) -> None:
        """The sink still hears what is waiting."""
        with self._changed:
            self._closing = True
            self._changed.notify()

    def join(self, until: float) -> None:
        self._thread.join(max(until - time.monotonic(), 0))

    def _run(self) -> None:
        while delivery := self._take():
            try:
                self.sink.hear(delivery)
            except Exception as error:  # it may yet hear the next
                self._error = error.with_traceback(None)
            del delivery  # or its frames would be kept until the next comes

    def _take(self) -> Delivery | None:
        with self._changed:
            self._hearing = False
            while not self._waiting:
                self._overflowed = False
                if self._closing:
                    return None
                self._changed.wait(self.sink.pause or None)
            self._hearing = True
            delivery = self._waiting.popleft()
            self._pixel_bytes -= delivery.pixel_bytes
            return delivery
