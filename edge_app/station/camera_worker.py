"""One camera's thread. It reads each frame, finds its ticket, and hands both to a scorer."""

import logging
import math
import queue
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from edge_app.inspection.frame import Frame
from edge_app.inspection.frozen import FreezeWatch
from edge_app.sources.capture import Capture
from edge_app.sources.damage import has_video_codec
from edge_app.sources.settings import REPLAYS, Kind, SourceSettings
from edge_app.station.coordinator import Coordinator
from edge_app.station.pairing import Decision, Failed, Paired, Pairing, pairing_for
from edge_app.station.product import CameraSetup, Product
from edge_app.station.scorer import Job, Scorer
from edge_app.station.ticket import Ticket
from edge_app.system.clock import Clock
from edge_app.system.errors import NotInspected, Reason
from edge_app.system.images import may_hold_picture

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_BEING_SET = NotInspected(Reason.NOT_READY, "the camera is being set for another product")
_ENDED = NotInspected(Reason.NO_CAMERA, "the source has ended")


class CameraWorker:
    def __init__(
        self, name: str, triggered: bool, folder: Path, coordinator: Coordinator, clock: Clock
    ) -> None:
        self.name = name
        self.scorers: dict[CameraSetup, Scorer] = {}  # one for each product, replaced whole
        self._triggered = triggered
        self._bookmark = folder / f"{name}.bookmark"
        self._coordinator = coordinator
        self._clock = clock
        self._pairing = Pairing()
        self._triggered_now = threading.Event()
        self._parts: deque[Ticket] = deque()  # that wait for a picture
        self._paired: deque[tuple[Ticket, Frame]] = deque()  # that wait for room at the scorer
        self._frozen: WeakKeyDictionary[Frame, NotInspected] = WeakKeyDictionary()
        self._handed_over, self._room = 0, 1  # frames that scorers have, and may have
        self._handed_back: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._looped_at = clock.steady()
        self._next_number = self._first_number = 0  # of frames, across changes of settings
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._open(self._source(coordinator.line.product))
        if not self.live:  # a live camera would lose frames until `start`
            self.capture.start()

    @property
    def connected(self) -> bool:
        """Whether it has a camera that is set for the line's product."""
        capture = self.capture
        # A recording is there until it fails a trigger, or the last part's OK would be withdrawn.
        has_frames = self._recorded and not (self.finished or self._ran_out or capture.problem)
        return (capture.connected or has_frames) and self._suits(self._coordinator.line.product)

    @property
    def problem(self) -> str | None:
        return self.capture.problem or self._pairing.problem or self.capture.bookmark_fault

    @property
    def in_step(self) -> bool:
        """Whether the next part's picture will be known for its own."""
        return self._pairing.in_step

    @property
    def beat_at(self) -> float:
        """When this thread and its scorers were last known to be alive."""
        return min(self._looped_at, *(scorer.busy_since for scorer in self.scorers.values()))

    def start(self) -> None:
        if self.live:
            self.capture.start()
        self._start_pairing()
        self._looped_at = self._clock.steady()
        self._thread.start()

    def stop(self, timeout: float) -> None:
        """Each frame that a live camera has taken of a strip is admitted, to be abandoned."""
        self._stopping.set()
        streaming = self._thread.is_alive() and self.live and not self._triggered
        if streaming:
            self.capture.close()
        if self._thread.is_alive():
            self._thread.join(timeout)
        self.capture.close()
        for frame in self.capture if streaming else ():
            self._coordinator.admit_frame(self._numbered(frame), live=True)

    def expect(self, ticket: Ticket) -> None:
        """A part has been admitted. If it cannot be served, say so at once."""
        if fault := self._obstacle(ticket):
            self._coordinator.add_fault(ticket, self.name, fault)
        self._triggered_now.set()

    def _run(self) -> None:
        step = self._serve_parts if self._triggered else self._serve_strip
        try:
            while self._beat():
                if self._handed_over < self._room:
                    step()
                else:
                    self._wait_for_room()
        except Exception:  # its beats end, and so it counts as hung
            log.exception("The inspection loop has failed.")

    def _wait_for_room(self) -> None:
        with suppress(queue.Empty):
            self._handed_back.get(timeout=_IDLE_SECONDS)
            self._handed_over -= 1

    def _beat(self) -> bool:
        self._looped_at = self._clock.steady()
        return not self._stopping.is_set()

    def _serve_strip(self) -> None:
        product = self._coordinator.line.product
        self._outdated |= not self._suits(product)  # and stays so, if the change is taken back
        if self.live and self._outdated:
            self.capture.close()  # the frames that it has taken are still read
        frame = self.capture.read(_IDLE_SECONDS) if self.live or not self._outdated else None
        if frame is None and self._outdated:
            self._change_source(product)
            # A moving strip goes by unseen meanwhile.
            frame = Frame(None, self.name, -1, fault=_BEING_SET) if self.live else None
        elif frame is None and self.capture.finished:
            self.finished = True
            self._stopping.wait(_IDLE_SECONDS)
        if frame is None:
            return
        frame = self._numbered(frame)
        ticket = self._coordinator.admit_frame(frame, self.live)
        self._watch(frame, ticket.line_stopped)
        self._submit(ticket, frame)

    def _serve_parts(self) -> None:
        if not self._paired:
            self._pair_next_frame()
        if self._paired:
            self._submit(*self._paired.popleft())

    def _pair_next_frame(self) -> None:
        self._triggered_now.clear()
        self._hear_triggers()
        product, now = self._coordinator.line.product, self._clock.steady()
        if not (self._parts or self._suits(product) or self._pairing.next_due < math.inf):
            self._change_source(product)
            return
        if self.capture.finished:
            for ticket in self._parts:
                self._ran_out = True
                self._coordinator.add_fault(ticket, self.name, _ENDED)
        if self.capture.finished or (self._recorded and not self._parts):
            self._triggered_now.wait(_IDLE_SECONDS)
            return
        wait = min(max(self._pairing.next_due - now, 0), _IDLE_SECONDS)
        if frame := self.capture.read(wait):
            self._hear_triggers()
            frame = self._numbered(frame)
            decisions = self._pairing.picture(frame)
            served = any(isinstance(each, Paired) and each.frame is frame for each in decisions)
            self._watch(frame, False, passed_over=not served)
            self._carry_out(decisions)
            now = min(now, frame.latest)  # others may be waiting behind it
        self._carry_out(self._pairing.advance(now))

    def _hear_triggers(self) -> None:
        for ticket in self._coordinator.new_parts(self.name):
            if fault := self._obstacle(ticket):
                self._coordinator.add_fault(ticket, self.name, fault)
            self._pairing.trigger(ticket, self._coordinator.waits_for(ticket, self.name))
            self._parts.append(ticket)
        while self._parts and not self._coordinator.waits_for(self._parts[0], self.name):
            self._parts.popleft()

    def _carry_out(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            ticket = decision.ticket
            if isinstance(decision, Paired):
                self._coordinator.add_frame(ticket, decision.frame, decision.sure)
                self._paired.append((ticket, decision.frame))
                with suppress(ValueError):
                    self._parts.remove(ticket)
            elif isinstance(decision, Failed):
                self._coordinator.add_fault(ticket, self.name, decision.fault)
            else:
                self._coordinator.confirm(ticket, self.name)

    def _watch(self, frame: Frame, line_stopped: bool, passed_over: bool = False) -> None:
        if frame.pixels is not None:
            clock = frame.captured_clock
            if fault := self._freeze_watch.check(frame.pixels, clock, line_stopped, passed_over):
                self._frozen[frame] = fault

    def _submit(self, ticket: Ticket, frame: Frame) -> None:
        if fault := frame.fault or self._refusal(ticket):
            self._coordinator.add_fault(ticket, self.name, fault)
            return
        scorer = self.scorers.get(ticket.product.cameras[self.name])
        if scorer is None:  # it has waited so long that its bundle has been swapped out
            self._coordinator.add_fault(ticket, self.name)
            return
        frozen = self._frozen.get(frame)
        frame = replace(frame, part_id=ticket.part_id) if ticket.trigger else frame
        job = Job(ticket, frame, frozen, lambda: self._handed_back.put(None))
        self._handed_over += 1
        self._room = scorer.depth_for(job) + 1  # one more is read and checked meanwhile
        scorer.submit(job)

    def _obstacle(self, ticket: Ticket) -> NotInspected | None:
        """The first picture of a camera that opened after the trigger could show another part."""
        capture = self.capture
        was_open = capture.connected and capture.connected_at <= ticket.opened
        if (refusal := self._refusal(ticket)) or was_open or self._recorded:
            return refusal
        return NotInspected(Reason.NO_CAMERA, capture.problem or "the camera is not open")

    def _refusal(self, ticket: Ticket) -> NotInspected | None:
        if ticket.refusal:
            return NotInspected(Reason.NOT_READY, ticket.refusal)
        return None if self._suits(ticket.product) else _BEING_SET

    def _numbered(self, frame: Frame) -> Frame:
        if self._first_number:
            frame = replace(frame, sequence=self._first_number + frame.sequence)
        self._next_number = max(self._next_number, frame.sequence + 1)
        return frame

    def _source(self, product: Product) -> SourceSettings:
        return product.cameras[self.name].settings.source

    def _suits(self, product: Product) -> bool:
        source = self._source(product)
        return source is self._settings or source == self._settings

    def _at_rest(self) -> bool:
        """Whether nothing has asked a wired camera for a picture."""
        return not self._pairing.overdue if self._triggered else self._coordinator.line.stopped

    def _change_source(self, product: Product) -> None:
        self.capture.close()
        self._first_number = self._next_number + 1
        self._open(self._source(product))
        self._start_pairing()
        self.capture.start()

    def _open(self, source: SourceSettings) -> None:
        self._unused = source.kind is Kind.WATCHED and _is_unused(source.path, self._bookmark)
        self.capture = Capture(source, self.name, self._bookmark, self._at_rest)
        self._settings, self.live, self._outdated = source, source.live, False
        self._recorded = source.kind in REPLAYS and not self.live  # it waits for each trigger
        self._freeze_watch = FreezeWatch(
            self.live, self._triggered, source.loop, has_video_codec(source)
        )
        self._ran_out = False
        self.finished = False  # a strip's recording has ended, and each frame is admitted

    def _start_pairing(self) -> None:
        """Pictures may be on their way for earlier triggers, unless the folder never had any."""
        if self._triggered:
            since = -math.inf if self._unused else self._clock.steady()
            self._pairing = pairing_for(self._settings, self._coordinator.allowed, since)


def _is_unused(folder: Path, bookmark: Path) -> bool:
    with suppress(OSError):
        names = (path.name for path in folder.iterdir())
        marked = any(bookmark.parent.glob(f"{bookmark.name}*"))
        return not (marked or any(map(may_hold_picture, names)))
    return False
