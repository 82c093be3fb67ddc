"""The kernel's news of one folder."""

import ctypes
import os
import queue
import struct
import threading
import time
from pathlib import Path
from typing import NamedTuple

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO, CREATE = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100
_HEADER = struct.Struct("iIII")


class Event(NamedTuple):
    mask: int
    name: str
    clock: float


def follow(folder: Path) -> "queue.SimpleQueue[Event]":
    """Events for as long as the process lives, each timed as it happens."""
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.inotify_init1(os.O_CLOEXEC)
    wanted = MODIFY | ATTRIB | CLOSE_WRITE | MOVED_FROM | MOVED_TO | CREATE
    if descriptor < 0 or libc.inotify_add_watch(descriptor, bytes(folder), wanted) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def listen() -> None:
        while data := os.read(descriptor, 1 << 16):
            now, start = time.monotonic(), 0
            while start < len(data):
                _, mask, _, length = _HEADER.unpack_from(data, start)
                start += _HEADER.size + length
                name = data[start - length : start].rstrip(b"\0")
                events.put(Event(mask, os.fsdecode(name), now))

    threading.Thread(target=listen, daemon=True).start()
    return events
