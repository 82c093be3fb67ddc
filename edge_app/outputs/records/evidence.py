"""Keeping the frames that did not pass, without taking the time that inspection needs."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_app.backends.processor import usable_cores
from edge_app.inspection.verdicts import Result
from edge_app.outputs.records.open_file import OpenFile
from edge_app.outputs.records.repeats import Repeats, Scene
from edge_app.station.sinks import Delivery
from edge_app.system.clock import Clock
from edge_app.system.errors import Reason
from edge_app.system.png import encode_mask, encode_png
from edge_app.system.writer import Writer

# A burst waits in this much memory, or in more where that is fewer outcomes than `_LEAST_WAITING`.
WAITING_BYTES, _MOST_BYTES = 128 << 20, 1 << 30
_LEAST_WAITING = 16
# Of one core, for compressing: more when cores are spare. Past it, frames are saved as they are.
# While verdicts are pressed for time, it is for all of the saving.
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.5
_SHARE_SECONDS = 2.0  # over which that share is reckoned
_PRESSED_SECONDS = 1.0  # after the last verdict that was
_BATCH_BYTES = 4 << 20  # of frames, in one transaction
_PERIOD_SECONDS = 0.1
_STOP_SECONDS = 8.0
_ALARM_SECONDS = 60.0  # after the last picture that was lost


@dataclass(frozen=True, eq=False)
class _Picture:
    """One view, without the score map that its result would keep alive."""

    about: tuple[int, str, float, int, str]  # sequence, camera, time, bit depth and product
    pixels: np.ndarray
    masks: tuple[np.ndarray | None, ...]  # the flagged set and the defects, a bit for each pixel

    @property
    def size(self) -> int:
        return self.pixels.nbytes + sum(mask.nbytes for mask in self.masks if mask is not None)

    def row(self, compress: bool) -> tuple[object, ...]:
        height, width = self.pixels.shape[:2]
        empty = np.zeros((height, 1), np.uint8)
        masks = (encode_mask(empty if bits is None else bits, width) for bits in self.masks)
        return (*self.about, encode_png(self.pixels, compress), *masks)


class EvidenceWriter(Writer):
    """A burst waits in memory. Past that, an outcome has a record but no picture, and an alarm."""

    job = "keep evidence"
    grace = 20.0
    parting_seconds = _STOP_SECONDS

    def __init__(
        self, file: OpenFile, record: Callable[[str, str, str], None], clock: Clock
    ) -> None:
        super().__init__()
        self._file = file
        self._record = record
        self._clock = clock
        self._clocks = time.monotonic(), time.process_time()
        self._repeats = Repeats()
        self._waiting: deque[list[_Picture]] = deque()
        self._added_bytes = self._written_bytes = 0  # each has one thread that adds to it
        self._lost, self._lost_at = 0, -_ALARM_SECONDS
        self._pressed_at = -_PRESSED_SECONDS
        self._compresses_from = -math.inf

    @property
    def fault(self) -> str | None:
        losing = (
            f"Outcomes are stopped faster than their pictures can be saved: {self._lost:,} have "
            "none. Their results are recorded. Look for the cause of so many, and check the disk."
        )
        return super().fault or self._file.fault or (losing if self._is_losing else None)

    @property
    def _is_losing(self) -> bool:
        return bool(self._lost) and self._clock.steady() - self._lost_at < _ALARM_SECONDS

    def add(self, delivery: Delivery) -> int | None:
        """It never waits. Returns the outcome whose picture this one only repeats, if it does."""
        outcome, camera = delivery.outcome, delivery.outcome.views[0].camera
        if _is_pressed(delivery):
            self._pressed_at = self._clock.steady()
        if not outcome.line_stopped:
            self._repeats.forget(camera)
        if not any(view.verdict.stops for view in outcome.views):
            return None
        results = [result for result in delivery.evidence if result.verdict.stops]
        scene = None
        if outcome.line_stopped and results:
            scene = Scene.of(outcome.sequence, results[0], _bit_depth(delivery, results[0]))
            if original := self._repeats.original(camera, scene):
                return original
        if not (results and self._has_room):
            self._lost = self._lost * self._is_losing + 1
            self._lost_at = self._clock.steady()
            return None
        pictures = [_picture(delivery, result) for result in results]
        self._added_bytes += sum(picture.size for picture in pictures)
        self._waiting.append(pictures)
        if scene:
            self._repeats.keep(camera, scene)
        return None

    @property
    def _has_room(self) -> bool:
        limit = _MOST_BYTES if len(self._waiting) < _LEAST_WAITING else WAITING_BYTES
        return self._added_bytes - self._written_bytes < limit

    def write(self) -> None:
        began, now = time.thread_time(), self._clock.steady()
        until = time.monotonic() + _STOP_SECONDS * self._stopping.is_set()
        compress = now >= self._compresses_from
        self._write_batch(compress)
        while self._waiting and time.monotonic() < until:
            self._write_batch(compress=False)
        spent = time.thread_time() - began
        earned_in = spent / self._share()
        if compress:
            self._compresses_from = max(self._compresses_from, now - _SHARE_SECONDS) + earned_in
        pressed = now - self._pressed_at < _PRESSED_SECONDS
        self.period = max(0 if self._waiting else _PERIOD_SECONDS, (earned_in - spent) * pressed)

    def _write_batch(self, compress: bool) -> None:
        """Nothing leaves the queue until it is committed."""
        batch: list[_Picture] = []
        outcomes = size = 0
        while outcomes < len(self._waiting) and size < _BATCH_BYTES:
            batch += self._waiting[outcomes]
            size += sum(picture.size for picture in self._waiting[outcomes])
            outcomes += 1
        if not batch:
            return
        rows = [picture.row(compress) for picture in batch]
        with self._file.transaction() as connection:
            connection.executemany(
                "INSERT OR REPLACE INTO evidence (sequence, camera, decided_at, bit_depth, "
                "product, frame, flagged, defects) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                rows,
            )
        for _ in range(outcomes):
            self._waiting.popleft()
        self._written_bytes += size

    def stop(self) -> None:
        super().stop()
        if left := len(self._waiting):
            detail = f"The pictures of {left:,} outcomes were not saved before the station stopped."
            self._record("gap", "station", detail)

    def _share(self) -> float:
        (wall, used), self._clocks = self._clocks, (time.monotonic(), time.process_time())
        spare = usable_cores() - (self._clocks[1] - used) / (self._clocks[0] - wall)
        return min(max(spare / 4, _LEAST_SHARE), _MOST_SHARE)


def _is_pressed(delivery: Delivery) -> bool:
    """Whether inspection falls behind a camera. A recording has no deadline, and waits."""
    ticket, outcome = delivery.ticket, delivery.outcome
    waited = outcome.decided_at - max(view.captured_at for view in outcome.views)
    return outcome.reason is Reason.DROPPED or 2 * waited > ticket.deadline - ticket.opened


def _bit_depth(delivery: Delivery, result: Result) -> int:
    return delivery.ticket.product.cameras[result.frame.camera].bundle.model.preprocessing.bit_depth


def _picture(delivery: Delivery, result: Result) -> _Picture:
    outcome, frame, depth = delivery.outcome, result.frame, _bit_depth(delivery, result)
    masks = result.flagged, result.defect_mask
    return _Picture(
        (outcome.sequence, frame.camera, outcome.decided_at, depth, outcome.product),
        np.asarray(frame.pixels),
        tuple(None if mask is None else np.packbits(mask, axis=1) for mask in masks),
    )
