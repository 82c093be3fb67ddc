"""The live stream. Each message and picture is made once for all viewers, and only for them."""

import asyncio
import base64
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from edge_app.outputs.web.picture import Picture, encode_picture
from edge_app.outputs.web.watch import Glance, Watch
from edge_app.outputs.web.wire import state_json
from edge_app.station.state import Controls

QUICKEST_TICK, SLOWEST_TICK = 0.25, 0.75  # seconds
PICTURE_SHARE = 0.015  # of one core; where pictures would take more, the ticks slow down
STREAM_SECONDS = 30  # then a viewer asks again, and its token is checked again
MAX_VIEWERS = 50


class Live:
    """Lives on the server's event loop."""

    def __init__(self, controls: Controls, watch: Watch, stopping: Callable[[], bool]) -> None:
        self._controls = controls
        self._watch = watch
        self._stopping = stopping
        self.viewers = 0
        self._published = asyncio.Event()
        self._state_event = b""
        self._encoding = asyncio.Lock()
        self._spent = 0.0  # CPU seconds on pictures since the last pause
        self._encoded: dict[str, tuple[Picture, bytes | None]] = {}
        self._published_pictures: dict[str, bytes | None] = {}
        self._pictures_event = _event("pictures", [])

    def glance(self) -> Glance:
        return self._watch.glance(self._controls.state())

    async def pictures(self, glance: Glance) -> dict[str, bytes | None]:
        """By camera, for the frames that are shown."""
        views = glance.views
        async with self._encoding:
            for camera, view in views.items():
                if view is not self._encoded.get(camera, (None,))[0]:
                    bundle = glance.by_camera[camera].ticket.product.cameras[camera].bundle
                    bit_depth = bundle.model.preprocessing.bit_depth
                    jpeg = await asyncio.to_thread(self._encode, view, bit_depth)
                    self._encoded[camera] = view, jpeg
            return {name: self._encoded[name][1] for name in views}

    def _encode(self, view: Picture, bit_depth: int) -> bytes | None:
        began = time.thread_time()
        jpeg = encode_picture(view, bit_depth)
        self._spent += time.thread_time() - began
        return jpeg

    async def pause(self) -> None:
        """Wait for the next tick."""
        spent, self._spent = self._spent, 0.0
        await asyncio.sleep(min(max(spent / PICTURE_SHARE, QUICKEST_TICK), SLOWEST_TICK))

    async def tick(self) -> None:
        glance = self.glance()
        if not self.viewers:
            return
        pictures = await self.pictures(glance)
        if pictures != self._published_pictures:
            content = [
                {"camera": name, "jpeg": jpeg and base64.b64encode(jpeg).decode()}
                for name, jpeg in pictures.items()
            ]
            self._published_pictures, self._pictures_event = pictures, _event("pictures", content)
        self._state_event = _event("state", {**state_json(glance), "clock": glance.now})
        self._published.set()
        self._published.clear()

    async def stream(self) -> AsyncIterator[bytes]:
        """A slow viewer skips messages: nothing queues up for it here."""
        ends = time.monotonic() + STREAM_SECONDS
        sent = None
        self.viewers += 1
        try:
            while time.monotonic() < ends and not self._stopping():
                await self._published.wait()
                pictures = self._pictures_event
                new, sent = pictures is not sent, pictures
                yield pictures + self._state_event if new else self._state_event
        finally:
            self.viewers -= 1


def _event(kind: str, content: Any) -> bytes:
    return f"event: {kind}\ndata: {json.dumps(content)}\n\n".encode()
