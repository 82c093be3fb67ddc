"""Whether a camera still takes new pictures."""

import math
import struct
from collections import OrderedDict, deque
from functools import lru_cache
from itertools import filterfalse, islice

import numpy as np

from edge_app.inspection.patches import GRID
from edge_app.inspection.stream_signs import Sample, StreamSigns
from edge_app.system.errors import NotInspected, Reason

NOISY_FRAMES = 10  # in a row: this camera shows its noise, so a still scene would not repeat
MOVING_FRAMES = 300  # in a row: the line runs, whatever is said
REMEMBERED_FRAMES = 1024
_NEARLY_REMEMBERED_FRAMES = 16
_RUN, _FEWEST_RUNS = 48, 12  # pixels in a run; runs, of 64, that must be the same
_LEAST_SAME = 0.85  # and their share, of those that are not flat
_TELLING_RUNS = int((1 - _LEAST_SAME) * GRID**2) + 1  # so of this many, one is the same
_RECORDED_RATE = 25  # frames a second, where their clock means nothing
# A part may have stood still for this many seconds, or for this many times as long as of late.
_LEAST_REST, _REST_FACTOR = 0.7, 1.5
_REMEMBERED_RESTS = 16

_SAME = "the frame is the same as the last, pixel for pixel"
_OLD = "the frame is the same as an earlier one, pixel for pixel"
_NEARLY = "all but a small part of the frame is the same as an earlier one, pixel for pixel"
_STILL = "the stream shows neither movement nor a sensor's noise"
_CYCLING = "the stream shows the same few pictures again and again"


class FreezeWatch:
    """Watches one camera. Show it every frame that has pixels, in order."""

    def __init__(
        self, live: bool, triggered: bool, looped: bool = False, compressed: bool = False
    ) -> None:
        """A `looped` source is meant to come round. A `compressed` one has a video codec."""
        self._live, self._triggered, self._looped = live, triggered, looped
        self._count = 0
        self._seen: OrderedDict[int, int] = OrderedDict()  # a frame's digest, and its number
        self._compressed = compressed and not looped
        self._format: object = None
        self._watch: _Sensor | _Stream = _Sensor()

    def check(
        self, pixels: np.ndarray, clock: float, line_stopped: bool, passed_over: bool = False
    ) -> NotInspected | None:
        """The fault, if this frame is no new picture.

        `clock` is its monotonic capture time. A frame that serves no trigger is `passed_over`.
        """
        if (pixels.shape, pixels.dtype) != self._format:
            self._format = pixels.shape, pixels.dtype
            lossy = self._compressed and pixels.dtype == np.uint8  # deeper video is lossless
            self._watch = _Stream() if lossy else _Sensor()
        self._count += 1
        content = np.ascontiguousarray(pixels).data.cast("B")
        runs = _runs_of(*pixels.shape[:2], len(content)).unpack_from(content)
        repeat = self._repeat(content, runs)
        if isinstance(self._watch, _Stream):
            sample = Sample.of(pixels, clock if self._live else self._count / _RECORDED_RATE)
            detail = self._watch.check(sample, pixels, repeat, line_stopped, self._triggered)
            if not passed_over:
                self._watch.serve(sample)
        else:
            # Among files, one near copy is someone's trial: a defect drawn on a sound picture.
            patience = 0 if self._live or self._triggered else 2
            nearly = None if self._looped else self._watch.near_repeat(runs, patience)
            detail = self._watch.check(repeat or nearly, line_stopped)
        return NotInspected(Reason.FROZEN, detail) if detail else None

    def _repeat(self, content: memoryview, runs: tuple[bytes, ...]) -> str | None:
        words = np.frombuffer(content, np.uint64, len(content) // 8)
        digest = hash((runs, int(words.sum()), bytes(content[words.nbytes :])))
        last = self._seen.pop(digest, None)
        self._seen[digest] = self._count
        if len(self._seen) > (1 if self._looped else REMEMBERED_FRAMES):
            self._seen.popitem(last=False)
        return None if last is None else _SAME if last == self._count - 1 else _OLD


@lru_cache(maxsize=256)
def _runs_of(height: int, width: int, size: int) -> struct.Struct:
    """Picks a grid of short runs of pixels out of a frame's bytes."""
    pixel = size // (height * width)
    rows = sorted({(2 * index + 1) * height // (2 * GRID) for index in range(GRID)})
    length = min(max(width // GRID, 1), _RUN) * pixel
    columns = sorted({index * width // GRID for index in range(GRID)})
    starts = [(row * width + column) * pixel for row in rows for column in columns]
    gaps = np.diff([-length, *starts]) - length
    return struct.Struct("".join(f"{gap}x{length}s" for gap in gaps))


def _flat(run: bytes) -> bool:
    return run.startswith(run[6:])  # 6 bytes: whole pixels


def _nearly_same(now: tuple[bytes, ...], then: tuple[bytes, ...]) -> bool:
    same = [one == other for one, other in zip(now, then, strict=True) if not _flat(one)]
    return sum(same) >= max(_FEWEST_RUNS, _LEAST_SAME * len(same))


class _Sensor:
    """With no video codec, noise makes each part of each new picture differ from all before."""

    def __init__(self) -> None:
        self._earlier: deque[tuple[tuple[bytes, ...], set[bytes]]] = deque(
            maxlen=_NEARLY_REMEMBERED_FRAMES
        )
        self._near_repeats = self._new_frames = 0

    def near_repeat(self, runs: tuple[bytes, ...], patience: int) -> str | None:
        """A repeat with a clock or a counter drawn on it. A flat shade shows no noise."""
        telling = set(islice(filterfalse(_flat, runs), _TELLING_RUNS))
        near = any(
            _nearly_same(runs, then) for then, held in self._earlier if not telling.isdisjoint(held)
        )
        self._earlier.append((runs, set(runs)))
        self._near_repeats = self._near_repeats + 1 if near else 0
        return _NEARLY if self._near_repeats > patience else None

    def check(self, repeat: str | None, line_stopped: bool) -> str | None:
        if self._new_frames < NOISY_FRAMES:
            self._new_frames = 0 if repeat else self._new_frames + 1
            if line_stopped:
                return None
        return repeat


class _Stream:
    """A codec can take all noise from a still scene, which then looks like a frozen sensor.

    So stillness is excused where it is expected, unless this very scene has shown noise.
    """

    def __init__(self) -> None:
        self._signs = StreamSigns()
        self._noisy_frames = self._moving_frames = 0
        self._served: Sample | None = None
        self._new_part = False  # whether the scene has changed since a frame last served one
        self._moved_at = -math.inf
        self._rests: deque[float] = deque(maxlen=_REMEMBERED_RESTS)  # from a move to a trigger

    def serve(self, sample: Sample) -> None:
        if self._new_part:
            self._rests.append(sample.clock - self._moved_at)
        self._served, self._new_part = sample, False

    def check(
        self, sample: Sample, pixels: np.ndarray, repeat: str | None, stopped: bool, triggered: bool
    ) -> str | None:
        signs = self._signs.add(sample, pixels)
        if signs.moving or self._noisy_frames < NOISY_FRAMES:
            self._noisy_frames = self._noisy_frames + 1 if signs.noisy and not signs.moving else 0
        if not stopped or self._moving_frames < MOVING_FRAMES:
            self._moving_frames = self._moving_frames + 1 if stopped and signs.moving else 0
        if signs.moving or not self._new_part:
            self._moved_at = sample.clock
        if triggered and not self._new_part:
            self._served = self._served or sample
            self._new_part = sample.moved_from(self._served)
        if signs.cycling and signs.moving:
            return _CYCLING
        if self._noisy_frames < NOISY_FRAMES:
            if stopped and self._moving_frames < MOVING_FRAMES:
                return None
            if self._new_part and sample.clock - self._moved_at <= self._longest_rest:
                return repeat
        return repeat or (None if signs.alive else _CYCLING if signs.cycling else _STILL)

    @property
    def _longest_rest(self) -> float:
        """After longer, the picture may be of an earlier part. One odd wait sets no custom."""
        usual = min(sorted(self._rests)[-2:], default=0)
        return max(_REST_FACTOR * usual, _LEAST_REST)
