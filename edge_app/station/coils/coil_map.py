"""One coil's map as it grows. It has no clock, no thread and no file."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from edge_app.station.coils.coverage import NO_FRAME
from edge_app.station.coils.grading import Grade, judge, total
from edge_app.station.coils.joining import CoilDefect, Numbers
from edge_app.station.coils.odometer import Odometer, Position
from edge_app.station.coils.passage import Passage
from edge_app.station.coils.settings import Cause, CoilSettings
from edge_app.station.coils.side import Side, SideRecord
from edge_app.station.coils.sighting import Sighting
from edge_app.system.errors import Reason

_SCALE_ERROR = 0.005
_HANDOVER_SECONDS = 0.25  # before a coil's end, in which the counter may be set for the next
NOTES = {
    Cause.DOUBT: "The guarantee was in doubt while it ran.",
    Cause.SHADOW: "The station ran in shadow mode, as a trial.",
    Cause.UNLISTED: "A frame had more defects than are listed.",
}
_UNCOUNTED = "A camera was away, so the frames that it missed could not be counted."
_LATE_LOSS = "A camera lost frames as it stopped or ended, so some of it may have gone by unseen."
_CUT_SHORT = "It was ended by a controller that had been away, so its tail is unknown."
_UNHEARD = "The map missed some of its frames, which may have shown defects."
_UNPLACED = "The line's position was not known at its {}."
_JUMPED = "The length counter jumped, so later positions may be wrong."


@dataclass
class CoilRecord:
    """All that is kept of a coil, but for its defects and its grade."""

    number: int
    coil_id: str
    began_at: float
    sides: dict[str, SideRecord] = field(default_factory=dict)  # by camera
    notes: dict[str, Cause] = field(default_factory=dict)
    profiles: dict[str, dict[str, Any]] = field(default_factory=dict)  # each that decided a frame
    numbers: Numbers = field(default_factory=Numbers)
    last_sequence: int = 0
    reading: tuple[int, float] | None = None  # the PLC's counter, and the mm that it stood for

    @property
    def length(self) -> float:
        return max((side.coverage.reach for side in self.sides.values()), default=0.0)

    def grade(self, settings: CoilSettings, defects: Iterable[CoilDefect], count: int) -> Grade:
        """`defects` are those on record, by their starts, and `count` says how many."""
        notes, gaps, repeats = dict(self.notes), [], []
        if count != self.numbers.listed:
            notes["Part of its record was lost."] = Cause.UNLISTED
        for camera, side in self.sides.items():
            gaps += [(low, high) for low, high, _ in side.coverage.gaps]
            repeats += [(one.first, one.last) for one in side.repeats]
            notes |= {f"{camera}: {one.describe()}": Cause.REPEAT for one in side.repeats}
        reasons, cuts = judge(settings.grades, self.length, defects, gaps, repeats, notes)
        return Grade(self.number, self.coil_id, self.length, total(gaps), count, reasons, cuts)


class CoilMap:
    def __init__(
        self,
        settings: CoilSettings,
        cameras: Sequence[str],
        passage: Passage,
        record: CoilRecord,
        odometer: Odometer,
        recall: Callable[[int, str, float, float], Iterable[CoilDefect]],
    ) -> None:
        self.passage, self.record = passage, record
        self.sides = {
            camera: Side(
                settings,
                record.sides.setdefault(camera, SideRecord()),
                record.numbers,
                partial(recall, record.number, camera),
            )
            for camera in cameras
        }
        self._past: set[str] = set()  # the cameras that have shown strip after its end
        self._heard: Counter[str] = Counter()  # its own frames of moving strip, by camera
        self._moving: set[str] = set()  # the cameras whose last frame was of moving strip
        self._odometer = None if settings.position == "frames" else odometer
        self._origin = 0.0 if record.reading else None  # the odometer's at its head
        self._offset = record.length  # where it goes on, after a restart that lost its place
        self._frame_length = 0.0

    @property
    def complete(self) -> bool:
        """Each camera's outcomes come in order, so none of this coil's is still to come."""
        return len(self._past) == len(self.sides)

    def add(self, sighting: Sighting) -> None:
        """Any frame of the line. The first after the coil's end shows the last of its tail."""
        passage, camera, end = self.passage, sighting.camera, math.inf
        if sighting.passage is not passage:
            if passage.ended is None or sighting.taken < passage.ended or camera in self._past:
                return
            if self._odometer is None:
                self._note_late_loss(sighting)
                self._past.add(camera)
                return
            end = self._position(self._odometer, passage.ended).mm
        position = self._position(self._odometer, sighting.taken) if self._odometer else None
        self.sides[camera].add(sighting, position, end)
        if sighting.passage is not passage:
            self._past.add(camera)
        else:
            self._heard[camera] += not sighting.stopped
        self._note(sighting)

    def close(self) -> None:
        passage, end = self.passage, None
        assert passage.ended is not None
        if passage.cut_short:
            self.record.notes[_CUT_SHORT] = Cause.UNKNOWN
        self.record.notes.pop(_UNHEARD, None)  # a late frame closes it again
        if self._odometer:
            if passage.frames - self._heard:  # overlapping frames would leave no gap to tell of it
                self.record.notes[_UNHEARD] = Cause.UNLISTED
            end, sure = self._position(self._odometer, passage.ended)
            if not sure:
                self.record.notes[_UNPLACED.format("end")] = Cause.UNKNOWN
        for camera, side in self.sides.items():
            side.close(passage.frames[camera], end)
        # Cameras take their frames at different moments, and their scales are never quite alike.
        length = self.record.length
        slack = 1.5 * self._frame_length + (0 if self._odometer else _SCALE_ERROR * length)
        for coverage in (kept.coverage for kept in self.record.sides.values()):
            if length - coverage.reach > slack or not coverage.reach:
                coverage.missed(length, NO_FRAME)

    def mark_reading(self) -> None:
        """Note the counter, by which the coil finds its place again after a restart."""
        if self._odometer and self._origin is not None and (reading := self._odometer.reading):
            self.record.reading = reading[0], reading[1] - self._origin

    def _position(self, odometer: Odometer, moment: float) -> Position:
        if self._origin is None:
            head = odometer.at(self.passage.began)
            self._origin = head.mm - self._offset
            if not (head.sure or self.passage.restored):
                self.record.notes[_UNPLACED.format("head")] = Cause.UNKNOWN
        until = (self.passage.ended or math.inf) - _HANDOVER_SECONDS
        if self.passage.began < odometer.jumped_at < until:
            self.record.notes[_JUMPED] = Cause.UNKNOWN
        mm, sure = odometer.at(moment)
        return Position(mm - self._origin, sure)

    def _note_late_loss(self, sighting: Sighting) -> None:
        """Lost frames bear the time at which they were missed, which is after they were due."""
        moved = sighting.camera in self._moving or not sighting.stopped
        if moved and sighting.fault in (Reason.NO_CAMERA, Reason.DROPPED):
            self.record.notes[_LATE_LOSS] = Cause.UNKNOWN

    def _note(self, sighting: Sighting) -> None:
        record, profile = self.record, sighting.profile
        record.last_sequence = sighting.sequence
        for cause in sighting.causes:
            record.notes[NOTES[cause]] = cause
        if not sighting.stopped:
            self._moving.add(sighting.camera)
            if not (sighting.counted or self._odometer):
                record.notes[_UNCOUNTED] = Cause.UNKNOWN
        elif not self._odometer:
            self._note_late_loss(sighting)
            self._moving.discard(sighting.camera)
        if sighting.fault:
            return
        self._frame_length = (sighting.size or (0, 0))[1] * sighting.scale[1]
        key = f"{sighting.camera} {sighting.product} {profile.name} {profile.revision}"
        if key not in record.profiles:
            record.profiles[key] = {
                "camera": sighting.camera,
                "product": sighting.product,
                "name": profile.name,
                "revision": profile.revision,
                "model": profile.model_hash,
                "promise": profile.promise,
                "assumptions": list(profile.assumptions),
                "per_defect": profile.goal.per_defect,
            }
