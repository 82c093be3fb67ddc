"""Building each coil's map from the outcomes, and grading it. No verdict waits for any of it.

A grade is published only once it is on record.
"""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from edge_app.inspection.verdicts import Verdict
from edge_app.outputs.records.coils import rows
from edge_app.outputs.records.database import RECORDS, Unreadable
from edge_app.outputs.records.open_file import OpenFile
from edge_app.station.coils.coil_map import NOTES, CoilMap, CoilRecord
from edge_app.station.coils.joining import CoilDefect
from edge_app.station.coils.passage import Passage
from edge_app.station.coils.settings import Cause, CoilSettings
from edge_app.station.coils.sighting import Sighting
from edge_app.station.coils.track import Track
from edge_app.station.settings import StationSettings
from edge_app.station.sinks import BRIEF_PAUSE, Delivery, Sink
from edge_app.station.state import State
from edge_app.system.clock import Clock
from edge_app.system.errors import LineguardError
from edge_app.system.writer import Writer

MAX_WAITING = 20_000  # frames, while the disk is away; later ones become metres not inspected
_BATCH = 2000
_SAVE_SECONDS = 1.0
_RESTARTED = "The station restarted while it ran, and strip may have gone by uncounted."
_ENDED_UNSEEN = "It ended while the station was not running."
_BEGAN_UNSEEN = "It was already on the line when the station learnt of it, so its head is unknown."
_RAN_BEFORE = "This id ran just before, so this map may be only a part of the coil."


class Line(Protocol):
    """What the keeper needs of a station."""

    def state(self) -> State: ...

    def has_delivered(self, passage: Passage) -> bool: ...

    def raise_alarm(self, code: str, message: str) -> None: ...

    def clear_alarm(self, code: str) -> None: ...

    record_event: Callable[[str, str, str], None]


class CoilKeeper(Writer):
    job = "keep the coil's map"
    period = 0.1
    grace = 20.0
    parting_seconds = 5.0

    def __init__(
        self, settings: StationSettings, track: Track, line: Line, file: OpenFile, clock: Clock
    ) -> None:
        super().__init__()
        self.sink = Sink("coils", self._hear, tuple(Verdict), BRIEF_PAUSE)
        self._track, self._line, self._file, self._clock = track, line, file, clock
        self._folder = settings.data_folder
        self._cameras = [camera.name for camera in settings.cameras]
        self._about = {"station": settings.name, "coil": track.settings.model_dump(mode="json")}
        self._waiting: deque[Sighting] = deque()
        self._maps: list[CoilMap] = []  # that have no grade yet, oldest first
        self._graded: deque[CoilMap] = deque(maxlen=2)
        self._left_open: list[CoilRecord] = []  # by the last run
        self._recent_ids: deque[str] = deque(maxlen=2)
        self._number = 0
        self._saved_at = -math.inf
        self._unsaved = False
        self._alarms: set[str] = set()
        _check_classes(track.settings, line.state())
        self._read_the_past()

    def add(self, sighting: Sighting) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(sighting)

    def _hear(self, delivery: Delivery) -> None:
        wanted = delivery.ticket.passage or self._track.arrivals or self._maps
        if not delivery.ticket.trigger and wanted:
            self.add(Sighting.of(delivery))

    def write(self) -> None:
        stopping = self._stopping.is_set()
        while self._left_open:
            self._grade(self._left_open[0], None)
            del self._left_open[0]
        self._take_arrivals()
        delivered = [coil for coil in self._maps if self._line.has_delivered(coil.passage)]
        while self._take_sightings(stopping) == _BATCH:
            self._save()
        if self._maps:
            self._note_doubts(self._line.state())
        while self._maps and self._has_ended(self._maps[0], delivered, stopping):
            self._close(self._maps[0])
        self._show_repeats()
        if self._unsaved and (stopping or self._clock.steady() - self._saved_at >= _SAVE_SECONDS):
            self._save()

    def _read_the_past(self) -> None:
        """Before any controller is heard, so that its counter goes on from the last reading."""
        with suppress(Unreadable), RECORDS.reading(self._folder) as records:
            query = "SELECT number, coil_id FROM coils ORDER BY number DESC LIMIT 2"
            for number, coil_id in reversed(records.execute(query).fetchall()):
                self._number = number
                self._recent_ids.append(coil_id)
            ungraded = records.execute("SELECT number FROM coils WHERE grade IS NULL ORDER BY 1")
            self._left_open = [rows.load_coil(records, n) for (n,) in ungraded.fetchall()]
        arrivals, last = self._track.arrivals, self._left_open[-1:]
        if arrivals and last and arrivals[0].restored and arrivals[0].coil_id == last[0].coil_id:
            record = self._left_open.pop()
            if record.reading and self._track.settings.position == "plc":
                self._track.odometer.resume(*record.reading)
            else:
                record.reading, record.notes[_RESTARTED] = None, Cause.UNKNOWN
            self._open(arrivals.popleft(), record)
        for record in self._left_open:
            record.notes[_ENDED_UNSEEN] = Cause.UNKNOWN

    def _take_arrivals(self) -> None:
        while self._track.arrivals:
            passage = self._track.arrivals[0]
            began_at = self._clock.wall() - (self._clock.steady() - passage.began)
            record = CoilRecord(self._number + 1, passage.coil_id, began_at)
            # A station's very first coil is taken as it is announced.
            if passage.restored or (passage.found and self._number):
                record.notes[_BEGAN_UNSEEN] = Cause.UNKNOWN
            if passage.coil_id in self._recent_ids:
                record.notes[_RAN_BEFORE] = Cause.UNKNOWN
            self._number += 1
            self._recent_ids.append(passage.coil_id)
            self._open(passage, record)
            self._track.arrivals.popleft()

    def _open(self, passage: Passage, record: CoilRecord) -> None:
        settings, odometer = self._track.settings, self._track.odometer
        self._maps.append(CoilMap(settings, self._cameras, passage, record, odometer, self._recall))
        self._unsaved, self._saved_at = True, -math.inf

    def _take_sightings(self, stopping: bool) -> int:
        by_frames, now = self._track.settings.position == "frames", self._clock.steady()
        for taken in range(_BATCH):
            if not self._waiting:
                return taken
            sighting = self._waiting[0]
            if not (by_frames or stopping) and self._track.odometer.awaits(sighting.taken, now):
                return taken
            self._take_arrivals()
            for coil in self._graded:  # a frame that came very late takes its coil's grade back
                if coil.passage is sighting.passage and coil not in self._maps:
                    self._maps.insert(0, coil)
            for coil in self._maps:
                coil.add(sighting)
            self._waiting.popleft()
            self._unsaved = True
        return _BATCH

    def _note_doubts(self, state: State) -> None:
        """A doubt may come and go between two frames, or be raised after its product has left."""
        doubted = {product.name for product in state.products if product.doubt}
        for record in (coil.record for coil in self._maps):
            if state.doubt or any(one["product"] in doubted for one in record.profiles.values()):
                self._unsaved |= NOTES[Cause.DOUBT] not in record.notes
                record.notes[NOTES[Cause.DOUBT]] = Cause.DOUBT

    def _has_ended(self, coil: CoilMap, delivered: list[CoilMap], stopping: bool) -> bool:
        ended = coil.passage.ended
        if ended is None or coil.complete or stopping:
            return ended is not None
        return coil in delivered and not (self._waiting and self._waiting[0].taken < ended + 1)

    def _close(self, coil: CoilMap) -> None:
        coil.close()
        self._save()
        self._grade(coil.record, coil.passage)
        self._maps.remove(coil)
        self._graded.append(coil)

    def _grade(self, record: CoilRecord, passage: Passage | None) -> None:
        with RECORDS.reading(self._folder) as records:
            count = rows.count_defects(records, record.number)
            defects = rows.defects_to_grade(records, record.number)
            grade = record.grade(self._track.settings, defects, count)
        with self._file.transaction() as records:
            rows.save_coil(records, record, self._about)
            rows.save_grade(records, grade, self._clock.wall())
        self._file.flush()
        self._track.publish(passage, grade)
        detail = " ".join([f"{grade.coil_id}: {grade.word}.", *(text for _, text in grade.reasons)])
        self._line.record_event("grade", "station", detail)

    def _save(self) -> None:
        """A map's coverage and its defects go in together, so a kill leaves neither ahead."""
        sides = [(coil, *side) for coil in self._maps for side in coil.sides.items()]
        with self._file.transaction() as records:
            for coil in self._maps:
                coil.mark_reading()
                rows.save_coil(records, coil.record, self._about)
            for coil, camera, side in sides:
                rows.save_defects(records, coil.record.number, camera, side.joiner.changed)
        for _, _, side in sides:
            side.joiner.changed.clear()
        self._unsaved, self._saved_at = False, self._clock.steady()

    def _recall(self, coil: int, camera: str, low: float, high: float) -> list[CoilDefect]:
        self._save()
        with RECORDS.reading(self._folder) as records:
            return list(rows.load_defects(records, coil, camera, low, high))

    def _show_repeats(self) -> None:
        standing = {
            f"repeat:{camera}:{index}": f"{camera}: {repeat.describe()}"
            for coil in self._maps
            for camera, side in coil.record.sides.items()
            for index, repeat in enumerate(side.repeats[:3], 1)
        }
        for code in self._alarms - standing.keys():
            self._line.clear_alarm(code)
        for code, message in standing.items():
            self._line.raise_alarm(code, message)
        self._alarms = set(standing)


def _check_classes(settings: CoilSettings, state: State) -> None:
    """A rule for a misspelt class would release every coil."""
    setups = (setup for product in state.products for setup in product.cameras.values())
    known = sorted({name.lower() for setup in setups for name in setup.bundle.model.classes})
    for rule in settings.grades.rules:
        if unknown := [name for name in rule.classes if name.lower() not in known]:
            raise LineguardError(
                f"coil.grades: no bundle has the class '{unknown[0]}'. "
                f"Their classes are: {', '.join(known) or 'none'}."
            )
