"""Pictures whose verdict is known, and ways to make a backend misbehave."""

import threading
import time

import numpy as np

from edge_app.inspector import Inspector
from edge_app.system.documents import write_atomically
from edge_app.system.images import encode_png
from tests.edge_app.station.rig import FRAME_SIZE


def sound(seed):
    """A surface that the stand-in model passes."""
    ramp = np.linspace(110, 140, FRAME_SIZE[1])[:, None]
    return (ramp + np.random.default_rng(seed).normal(0, 2, FRAME_SIZE[::-1])).astype(np.uint8)


def scratched(seed):
    pixels = sound(seed)
    pixels[20:60, 100:104] += 60
    return pixels


def save(folder, pictures):
    """Name them 000.png, 001.png... Bytes are written as they are."""
    start = len(list(folder.glob("*.png")))
    for index, picture in enumerate(pictures, start):
        content = picture if isinstance(picture, bytes) else encode_png(picture)
        write_atomically(folder / f"{index:03}.png", content)
    return str(folder)


def said(outcomes):
    """Each outcome's reason, or its verdict where it has none."""
    return [(outcome.reason or outcome.verdict).value for outcome in outcomes]


class Brake:
    """Slows, hangs or breaks every backend in this process."""

    def __init__(self, monkeypatch):
        self.seconds, self.error = 0, None
        self.released, self.entered = threading.Event(), threading.Event()
        self.released.set()
        collect = Inspector._collect

        def braked(inspector, pending):
            if not self.released.is_set():
                self.entered.set()
                self.released.wait(60)
            time.sleep(self.seconds)
            if self.error:
                raise self.error
            return collect(inspector, pending)

        monkeypatch.setattr(Inspector, "_collect", braked)
