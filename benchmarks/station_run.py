"""A real `lineguard run` with everything on, for other benchmarks to time.

    with loaded_station(bundle, frames) as station:
        rate = station.rate(2.0)     # as often as wanted, with other timings in between
    print(station.report)

Records, evidence, the screen, drift, sampling, Modbus and a coil's map are on, each at its
defaults. A Modbus client stands in for the PLC: it names the coil, and every 20 ms it reads the
status and the result, and writes its heartbeat and its acknowledgement. It shares the cores with
the station, as the capture processes do. Between two spells the station's processes are paused.
"""

import os
import socket
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from pymodbus.client import ModbusTcpClient

from benchmarks.station_setup import wait_until, write_config
from edge_app.inspector import Inspector
from edge_app.outputs.drift.store import load_reference
from edge_app.outputs.plant.signals import COMMANDS, COUNTERS, RESULT, STATUS, Signal
from edge_app.outputs.records.database import EVIDENCE
from edge_app.outputs.records.history import History

_HOST = "127.0.0.1"
_CYCLE_SECONDS = 0.02
_WARM_UP_SECONDS = 1.0  # once the screen's server has loaded
_SETTLE_SECONDS = 0.1  # after a pause


@dataclass(frozen=True)
class Report:
    """From the station's own records, once it has stopped."""

    outcomes: int
    stopped: float  # the share that is REVIEW or REJECT
    not_inspected: dict[str, int]  # by reason
    pictures_lost: int  # of stopped frames
    pictures_waiting: int  # when the last spell ended; their cost is in no rate
    delays_ms: tuple[float, float]  # capture to verdict in the last spell: p50, p99
    peak_mb: int  # the sum of each process's peak

    def __str__(self) -> str:
        return (
            f"{self.outcomes} outcomes, {self.stopped:.0%} stopped, "
            f"not inspected: {self.not_inspected or 0}; pictures lost: {self.pictures_lost}, "
            f"still waiting: {self.pictures_waiting}; peak {self.peak_mb} MB"
        )


class Plc:
    def __init__(self, port: int) -> None:
        self._client = ModbusTcpClient(_HOST, port=port, timeout=60, retries=0)
        self._words: Sequence[int] = [0] * (RESULT["result_count"].address + 2)
        self._beats = 0
        coil = np.frombuffer(b"bench-coil", ">u2").tolist()
        self._client.write_registers(COMMANDS["coil_id"].address, coil)

    def cycle(self) -> int:
        """Returns the outcomes so far."""
        self._beats += 1
        taken = divmod(self._long(RESULT["result_sequence"]), 1 << 16)
        self._words = self._client.readwrite_registers(
            read_address=0,
            read_count=len(self._words),
            write_address=COMMANDS["controller_heartbeat"].address,
            values=[self._beats % (1 << 16), 0, *taken],
        ).registers
        return sum(self._long(STATUS[name]) for name in COUNTERS)

    def close(self) -> None:
        self._client.close()

    def _long(self, signal: Signal) -> int:
        return self._words[signal.address] << 16 | self._words[signal.address + 1]


class LoadedStation:
    report: Report  # once the `with` block has ended

    def __init__(self, process: psutil.Popen, plc: Plc, data: Path) -> None:
        self.process = process
        self.outcomes = 0
        self._plc = plc
        self._history = History(data)
        self._data = data
        self._spell = 0.0, 0.0  # by the wall clock

    def rate(self, seconds: float, multiple: int = 1) -> float:
        """Outcomes a second, over at least that time and a whole `multiple` of outcomes."""
        self._signal("resume")
        self._count_after(_SETTLE_SECONDS)
        first, began = self.outcomes, time.time()
        self._count_after(seconds)
        while (self.outcomes - first) % multiple:
            self._count_after(0)
        self._spell = began, time.time()
        self._signal("suspend")
        return (self.outcomes - first) / (self._spell[1] - began)

    def _count_after(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while True:
            before, self.outcomes = self.outcomes, self._plc.cycle()
            if time.monotonic() >= until and self.outcomes != before:
                return
            time.sleep(_CYCLE_SECONDS)

    def _signal(self, name: str) -> None:
        for member in (self.process, *self.process.children()):
            getattr(member, name)()

    def stop(self) -> None:
        peak = sum(map(_peak_bytes, (self.process, *self.process.children())))
        pictures_before = self._pictures()
        self._signal("resume")
        self.process.terminate()
        self.process.wait()
        rows = [row for row in self._history.results() if row["decided_at"] <= self._spell[1]]
        stopped = {row["sequence"] for row in rows if row["verdict"] in ("REVIEW", "REJECT")}
        lost = stopped - self._pictures()
        spell = [row for row in rows if row["captured_at"] >= self._spell[0]] or rows
        delays = [1000 * (row["decided_at"] - row["captured_at"]) for row in spell]
        p50, p99 = np.percentile(delays, [50, 99]).round(1).tolist()
        self.report = Report(
            len(rows),
            round(len(stopped) / len(rows), 3),
            dict(Counter(row["reason"] for row in rows if row["reason"])),
            len(lost),
            len(stopped - lost - pictures_before),
            (p50, p99),
            round(peak / 1e6),
        )

    def _pictures(self) -> set[int]:
        with closing(sqlite3.connect(self._data / EVIDENCE.file)) as evidence:
            return {number for (number,) in evidence.execute("SELECT sequence FROM evidence")}


@contextmanager
def loaded_station(
    bundle: Path, frames: Path, cameras: int = 1, profile: str | None = None, **source: Any
) -> Iterator[LoadedStation]:
    """Each camera goes round the folder `frames`, as fast as it is read or at a `frame_rate`.

    The bundle is calibrated on this machine. With no profile, it is the bundle's default.
    """
    with Inspector.open(bundle) as inspector:
        chosen = inspector.profile(profile)
        if chosen.units:
            load_reference(inspector.bundle, chosen)  # or the station would work it out meanwhile
    camera = {
        "source": {"address": str(frames.resolve()), "loop": True, **source},
        "bundle": str(bundle.resolve()),
        "mm_per_pixel": 0.2,
    }
    port, screen = _free_ports()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        config = write_config(
            Path(name),
            bundle,
            None,
            cameras=[{"name": f"camera-{number}", **camera} for number in range(cameras)],
            allowed_profiles=[chosen.name],
            web={"port": screen},
            coil={"position": "frames"},
            modbus={"port": port, "controllers": [_HOST], "timeout": 600},  # it outlasts a pause
        )
        command = [sys.executable, "-m", "edge_app", "run", config]
        with psutil.Popen(command, stderr=log) as process:
            try:
                wait_until(lambda: _listens(port) or process.poll() is not None)
                if process.returncode is not None:
                    sys.exit(os.pread(log.fileno(), 1 << 16, 0).decode())
                with closing(HTTPConnection(_HOST, screen, timeout=120)) as browser:
                    browser.request("GET", "/")
                    browser.getresponse().read()
                with closing(Plc(port)) as plc:
                    station = LoadedStation(process, plc, Path(name, "data"))
                    station.rate(_WARM_UP_SECONDS)
                    yield station
                station.stop()
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def spread(ratios: np.ndarray) -> str:
    return f"{np.median(ratios):.0%} ({ratios.min():.0%} to {ratios.max():.0%})"


def _peak_bytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def _free_ports() -> tuple[int, int]:
    with socket.create_server((_HOST, 0)) as one, socket.create_server((_HOST, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return not client.connect_ex((_HOST, port))
