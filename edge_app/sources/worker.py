"""The capture process. It reads one source until that fails; its parent then starts another."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

import cv2

from edge_app.errors import LineguardError
from edge_app.sources.channel import Channel
from edge_app.sources.replay import replay
from edge_app.sources.settings import SourceSettings
from edge_app.sources.shot import Shot

_PR_SET_PDEATHSIG = 1


def read_source(settings: SourceSettings, position: int) -> Iterator[Shot | None]:
    """Shots, with None for "connected, but nothing yet". A failure is a LineguardError."""
    return replay(settings, position)


def serve(channel: Channel) -> None:
    settings, position = channel.receive()
    try:
        for shot in read_source(settings, position):
            if shot is None:
                channel.send(None)
            else:
                channel.send_shot(shot)
        channel.send(StopIteration())
    except LineguardError as error:
        channel.send(error)
    while True:  # leaving with messages unread would discard those that the parent has yet to read
        channel.receive()


def main() -> None:
    parent, link, memory = map(int, sys.argv[1:])
    # The kernel's signal ends even a read that hangs in a driver.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == parent:
        cv2.setNumThreads(1)
        with suppress(EOFError, ConnectionError):
            serve(Channel(link, memory))


if __name__ == "__main__":
    main()
