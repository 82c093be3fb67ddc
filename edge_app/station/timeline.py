"""What the line was doing when a frame was taken, which may be well before it is inspected."""

import time
from typing import Generic, TypeVar

T = TypeVar("T")
_KEPT = 64


class Timeline(Generic[T]):
    def __init__(self, value: T) -> None:
        self._changes: tuple[tuple[float, T], ...] = ((0, value),)  # newest first

    @property
    def now(self) -> T:
        return self._changes[0][1]

    def set(self, value: T) -> None:
        self._changes = ((time.monotonic(), value), *self._changes[:_KEPT])

    def at(self, clock: float) -> T:
        changes = self._changes
        return next((value for since, value in changes if since <= clock), changes[-1][1])
