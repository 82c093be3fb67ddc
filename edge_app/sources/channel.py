"""A capture process's link to its parent: pixels in shared memory, the rest by socket."""

import os
import pickle
import select
import socket
from typing import Any

import numpy as np

from edge_app.sources.shot import Shot
from edge_app.system.memory_file import memory_file

_SLOTS = 8
_SLOT_BYTES = 1 << 32  # sparse: a slot takes only the memory that its frames touch
_IN_FLIGHT_BYTES = 16 << 20
_MESSAGE_BYTES = 1 << 16
_LONG = b"long "  # no pickle begins so


class Channel:
    """One end of the link. Once the other has gone, calls raise EOFError or ConnectionError."""

    def __init__(self, link: int, memory: int) -> None:
        self._link = socket.socket(fileno=link)
        self._memory = memory
        self._free = list(range(_SLOTS))
        self._poll = select.poll()
        self._poll.register(link, select.POLLIN)

    @classmethod
    def pair(cls) -> tuple["Channel", tuple[int, int]]:
        """The parent's end, and the descriptors from which the child makes its own."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        memory = memory_file("lineguard-frames")
        return cls(ours.detach(), memory), (theirs.detach(), os.dup(memory))

    def send(self, message: object) -> None:
        """A long one goes by the slot after the last, so it must be read before the next."""
        content = pickle.dumps(message)
        if len(content) > _MESSAGE_BYTES:
            os.pwrite(self._memory, content, _SLOTS * _SLOT_BYTES)
            content = _LONG + str(len(content)).encode()
        self._link.send(content)

    def receive(self) -> Any:
        message = self._link.recv(_MESSAGE_BYTES)
        if not message:
            raise EOFError
        if message.startswith(_LONG):
            message = os.pread(self._memory, int(message[len(_LONG) :]), _SLOTS * _SLOT_BYTES)
        return pickle.loads(message)

    def wait(self, seconds: float) -> bool:
        return bool(self._poll.poll(seconds * 1000))

    def send_shot(self, shot: Shot) -> None:
        """Waits while the parent has not yet copied the earlier ones out."""
        pixels, shot.pixels = shot.pixels, None
        if pixels is None:
            self.send((shot, None))
            return
        slots = min(_SLOTS, max(2, _IN_FLIGHT_BYTES // pixels.nbytes))
        while _SLOTS - len(self._free) >= slots:
            self._free.append(self.receive())
        slot = min(self._free)
        self._free.remove(slot)
        os.pwrite(self._memory, np.ascontiguousarray(pixels).data, slot * _SLOT_BYTES)
        self.send((shot, (slot, pixels.shape, pixels.dtype.str)))

    def fill(self, shot: Shot, place: tuple[int, tuple[int, ...], str] | None) -> Shot:
        """Give a shot its pixels, in an array of its own, and hand the slot back."""
        if place:
            slot, shape, dtype = place
            shot.pixels = np.empty(shape, dtype)
            if os.preadv(self._memory, [shot.pixels.data], slot * _SLOT_BYTES) < shot.pixels.nbytes:
                raise EOFError
            self.send(slot)
        return shot

    def close(self) -> None:
        self._link.close()
        os.close(self._memory)
