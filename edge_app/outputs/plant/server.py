"""A service that is an asyncio server on a thread of its own."""

import asyncio
import errno
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress

from edge_app.outputs.plant.handshake import Complaints, Handshake
from edge_app.outputs.plant.settings import ModbusSettings, OpcUaSettings
from edge_app.station.state import Controls
from edge_app.system.errors import LineguardError

TICK_SECONDS = 0.05
_REMEDIES = {
    errno.EADDRINUSE: "Another program has that port: stop it, or choose another port.",
    errno.EACCES: "Choose a port above 1023, or give the service CAP_NET_BIND_SERVICE.",
    errno.EADDRNOTAVAIL: "Set host to one of this machine's own addresses.",
}


class PolledServer(ABC):
    def __init__(
        self, name: str, controls: Controls, settings: ModbusSettings | OpcUaSettings
    ) -> None:
        self._name = name
        self._address = f"{settings.host} port {settings.port}"
        self._controls = controls
        self._handshake = Handshake.polled(
            name, controls, settings.timeout, bool(settings.controllers)
        )
        self._complaints = Complaints(name)
        self._started: Future[None] = Future()
        self._stopping = False
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name=name, daemon=True
        )

    def start(self) -> None:
        self._thread.start()
        try:
            self._started.result()
        except OSError as error:
            remedy = _REMEDIES.get(error.errno or 0, str(error))
            raise LineguardError(
                f"{self._name} cannot listen on {self._address}. {remedy}"
            ) from error

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    @abstractmethod
    def _serving(self) -> AbstractAsyncContextManager[None]:
        """Listen, and on leaving close every connection."""

    async def _refresh(self) -> None:  # noqa: B027 - a server may answer from the handshake itself
        """Bring up to date whatever the server holds of the signals."""

    async def _run(self) -> None:
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        try:
            async with self._serving():
                self._started.set_result(None)
                while not self._stopping:
                    self._woken.clear()
                    self._handshake.supervise()
                    await self._refresh()
                    tick = self._loop.call_later(TICK_SECONDS, self._woken.set)
                    await self._woken.wait()
                    tick.cancel()
        except (
            Exception
        ) as error:  # the connections are closed, so no client is left with old values
            if not self._started.done():
                self._started.set_exception(error)
                return
            message = f"{self._name} has failed: {error!r}. Restart the station."
            self._controls.raise_alarm(self._name, message)

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._woken.set)
