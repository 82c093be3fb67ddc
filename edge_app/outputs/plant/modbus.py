"""A Modbus TCP server.

It reads the socket itself, since each request has to be judged by its sender's address and each
reply has to come from one snapshot.
"""

import asyncio
import struct
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from ipaddress import IPv4Network, IPv6Network, ip_address

from edge_app.outputs.plant import registers
from edge_app.outputs.plant.handshake import Client, NotAllowed
from edge_app.outputs.plant.server import PolledServer
from edge_app.outputs.plant.settings import ModbusSettings
from edge_app.outputs.plant.signals import BadCommand
from edge_app.station.state import Controls

MAX_CONNECTIONS = 32  # controllers are let in beyond it
MAX_CONNECTIONS_OF_ONE = 8
# After the reply to a client that has hardly rested since the last, so that it cannot take a core.
_PAUSE_SECONDS, _REST_SECONDS = 0.001, 0.005

_HEADER = struct.Struct(">HHHB")  # transaction, protocol, length of the rest, unit
_READ_HOLDING, _READ_INPUT, _WRITE_ONE, _WRITE, _WRITE_AND_READ = 3, 4, 6, 16, 23
_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS, _ILLEGAL_VALUE = 1, 2, 3
_MAX_READ, _MAX_PDU = 125, 253


class _Refusal(Exception):
    def __init__(self, code: int, why: str) -> None:
        super().__init__(why)
        self.code = code


class ModbusServer(PolledServer):
    def __init__(self, controls: Controls, settings: ModbusSettings) -> None:
        super().__init__("modbus", controls, settings)
        self._settings = settings
        self._connections: dict[asyncio.StreamWriter, Client] = {}

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        host, port = str(self._settings.host), self._settings.port
        server = await asyncio.start_server(self._converse, host, port)
        self._handshake.listen()
        try:
            yield
        finally:
            server.close()
            for writer in self._connections:
                writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                client, replied = self._admit(writer), 0.0
                while client:
                    transaction, protocol, length, unit = _HEADER.unpack(
                        await reader.readexactly(_HEADER.size)
                    )
                    if protocol or not 1 <= length - 1 <= _MAX_PDU:
                        self._complaints.log(f"{client.name} does not speak Modbus TCP")
                        break
                    request = await reader.readexactly(length - 1)
                    rested = time.monotonic() - replied > _REST_SECONDS
                    reply = self._reply(client, request[0], request[1:])
                    writer.write(_HEADER.pack(transaction, 0, len(reply) + 1, unit) + reply)
                    await writer.drain()
                    replied = time.monotonic()
                    if not rested:
                        await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._connections.pop(writer, None)
            writer.transport.abort()

    def _admit(self, writer: asyncio.StreamWriter) -> Client | None:
        peer = writer.get_extra_info("peername")
        if peer is None:  # it has already gone
            return None
        address, settings = ip_address(peer[0]), self._settings

        def among(networks: Sequence[IPv4Network | IPv6Network]) -> bool:
            return any(address in network for network in networks)

        client = Client(str(address), among(settings.controllers), among(settings.profile_clients))
        listed = client.controls or client.switches_profile or among(settings.readers)
        if not (listed or client.name in ("127.0.0.1", "::1")):
            self._complaints.log(f"{address} may not connect: list it under readers or controllers")
            return None
        own = [other for other, owner in self._connections.items() if owner == client]
        if len(own) >= MAX_CONNECTIONS_OF_ONE:  # a PLC that restarts leaves dead connections behind
            del self._connections[own[0]]
            own[0].transport.abort()
        elif len(self._connections) >= MAX_CONNECTIONS and not client.controls:
            self._complaints.log(f"{address} is refused: {MAX_CONNECTIONS} clients are connected")
            return None
        self._connections[writer] = client
        return client

    def _reply(self, client: Client, function: int, data: bytes) -> bytes:
        try:
            return bytes([function]) + self._serve(client, function, data)
        except _Refusal as refusal:
            code, why = refusal.code, str(refusal)
        except NotAllowed as error:
            code, why = _ILLEGAL_FUNCTION, str(error)
        except BadCommand as error:
            code, why = _ILLEGAL_VALUE, str(error)
        except struct.error:
            code, why = _ILLEGAL_VALUE, "its length is wrong"
        self._complaints.log(f"a request from {client.name} is refused: {why}")
        return bytes([function | 0x80, code])

    def _serve(self, client: Client, function: int, data: bytes) -> bytes:
        if function in (_READ_HOLDING, _READ_INPUT):
            return self._read(_span(data))
        if function == _WRITE_ONE:
            self._write(client, *struct.unpack(">H2s", data))
            return data
        if function == _WRITE:
            self._write(client, *_block(data))
            return data[:4]
        if function == _WRITE_AND_READ:
            span = _span(data[:4])
            self._write(client, *_block(data[4:]))
            return self._read(span)
        raise _Refusal(_ILLEGAL_FUNCTION, f"function {function} is not one of 3, 4, 6, 16 and 23")

    def _read(self, span: slice) -> bytes:
        content = registers.encode(self._handshake.snapshot() | self._handshake.written)[span]
        return bytes([len(content)]) + content

    def _write(self, client: Client, address: int, content: bytes) -> None:
        values = registers.decode(address, content)
        if values is None:
            raise _Refusal(_ILLEGAL_ADDRESS, f"a write at {address} does not cover whole commands")
        self._handshake.write(client, values)


def _span(data: bytes) -> slice:
    address, count = struct.unpack(">HH", data)
    if not 1 <= count <= _MAX_READ:
        raise _Refusal(_ILLEGAL_VALUE, f"a read takes 1 to {_MAX_READ} registers")
    if address + count > registers.REGISTERS:
        raise _Refusal(_ILLEGAL_ADDRESS, f"the last register is {registers.REGISTERS - 1}")
    return slice(2 * address, 2 * (address + count))


def _block(data: bytes) -> tuple[int, bytes]:
    address, count, size = struct.unpack_from(">HHB", data)
    if not 0 < 2 * count == size == len(data) - 5:
        raise _Refusal(_ILLEGAL_VALUE, "its counts of registers and bytes disagree")
    return address, data[5:]
