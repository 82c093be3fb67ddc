"""The kernel's news of one folder, each piece noted as it happens."""

import os
import select
import threading
import time
import zlib
from collections import deque
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags

WHOLE = flags.CLOSE_WRITE | flags.MOVED_TO
_WRITING = flags.CREATE | flags.MODIFY | flags.MOVED_TO
_WANTED = WHOLE | _WRITING | flags.ATTRIB | flags.MOVED_FROM
_PIECES, _PIECE_BYTES = 8, 256


class Glance(NamedTuple):
    """Enough of a file to tell one that has grown from one that was written over."""

    size: int
    digest: int

    @classmethod
    def at(cls, path: Path, size: int | None = None) -> "Glance | None":
        """Of its first `size` bytes, or of all."""
        try:
            if not path.is_file():
                return None
            with path.open("rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size if size is None else size
                ends = (size * (piece + 1) // _PIECES for piece in range(_PIECES))
                spans = ((min(end, _PIECE_BYTES), max(end - _PIECE_BYTES, 0)) for end in ends)
                pieces = b"".join(os.pread(file.fileno(), *span) for span in spans)
        except OSError:
            return None
        return cls(size, zlib.crc32(pieces))


class Event(NamedTuple):
    mask: int
    name: str
    glance: Glance | None  # of a file that has become whole
    clock: float


class News:
    """A thread listens for as long as the process lives, so that each event is timed well."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kernel = INotify()
        self._kernel.add_watch(folder, _WANTED)
        self._events: deque[Event] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._listen, daemon=True).start()

    def take(self, seconds: float) -> list[Event]:
        """What has been heard. If that is nothing, it waits for so long."""
        with self._changed:
            self._changed.wait_for(lambda: self._events, seconds)
            return [self._events.popleft() for _ in range(len(self._events))]

    def has_writing(self, name: str) -> bool:
        """Whether a file has been written or replaced since the last `take`, up to this moment."""
        with self._changed:
            self._collect()
            return any(event.name == name and event.mask & _WRITING for event in self._events)

    def _listen(self) -> None:
        poll = select.poll()
        poll.register(self._kernel, select.POLLIN)
        while poll.poll():
            with self._changed:
                self._collect()
                self._changed.notify()

    def _collect(self) -> None:
        for _, mask, _, name in self._kernel.read(timeout=0):
            glance = Glance.at(self._folder / name) if mask & WHOLE else None
            self._events.append(Event(mask, name, glance, time.monotonic()))
