"""The frames that wait for their reader."""

from collections import deque
from dataclasses import replace

from edge_app.sources.shot import Shot
from edge_app.system.errors import NotInspected, Reason

_MOST_BYTES = 96 << 20
_OVERRUN = NotInspected(Reason.DROPPED, "frames came faster than they could be inspected")


class Backlog:
    """Bounded in memory, yet every frame comes out, in order: the oldest as faults if need be."""

    def __init__(self, size: int, most_bytes: int = _MOST_BYTES) -> None:
        self._size, self._most_bytes = size, most_bytes
        self._bytes = 0
        self._shots: deque[Shot] = deque()
        self._sequence = 0
        self._dropped: Shot | None = None  # one run, older than all of `_shots`

    def __bool__(self) -> bool:
        return bool(self._dropped or self._shots)

    @property
    def full(self) -> bool:
        return len(self._shots) >= self._size or self._bytes >= self._most_bytes

    @property
    def half_empty(self) -> bool:
        return 2 * len(self._shots) <= self._size and 2 * self._bytes <= self._most_bytes

    def add(self, shot: Shot) -> None:
        while self.full:
            oldest = self._pop()
            count = oldest.count + (self._dropped.count if self._dropped else 0)
            self._dropped = replace(
                oldest, pixels=None, name=None, fault=_OVERRUN, count=count, counter=None
            )
        self._shots.append(shot)
        self._bytes += 0 if shot.pixels is None else shot.pixels.nbytes

    def take(self) -> tuple[Shot, int]:
        """The oldest frame and its sequence number."""
        shot = self._dropped or self._shots[0]
        if shot.count > 1:
            run, shot = shot, replace(shot, count=1)
            run.count -= 1
            run.counter = None if run.counter is None else run.counter + 1
        elif self._dropped:
            self._dropped = None
        else:
            self._pop()
        self._sequence += 1
        return shot, self._sequence - 1

    def _pop(self) -> Shot:
        shot = self._shots.popleft()
        self._bytes -= 0 if shot.pixels is None else shot.pixels.nbytes
        return shot
