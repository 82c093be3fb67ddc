"""What the drift monitor costs a running station.

    python -m benchmarks.drift_cost BUNDLE FRAMES

BUNDLE is calibrated on this machine, and FRAMES is a folder of images, which is looped. The station
runs flat out, with the monitor on and off in turn.
"""

import statistics
import tempfile
import threading
import time
from pathlib import Path

import typer

from benchmarks.station_setup import write_config
from edge_app.app import App
from edge_app.config import read_config
from edge_app.inspector import Inspector
from edge_app.outputs.drift.monitor import DriftMonitor
from edge_app.outputs.drift.store import load_reference


def run(config: Path, seconds: float) -> list[float]:
    """Each second: frames decided, frames looked at, and the seconds of the monitor's thread."""
    with App(read_config(config)) as app:
        station = app.station
        monitors = [service for service in app.services if isinstance(service, DriftMonitor)]
        threads = [thread.ident or 0 for thread in threading.enumerate() if thread.name == "drift"]

        def totals() -> list[float]:
            return [
                sum(station.state().counts.values()),
                sum(monitor.looked_at.total() for monitor in monitors),
                sum(time.clock_gettime(time.pthread_getcpuclockid(ident)) for ident in threads),
            ]

        time.sleep(0.8)
        before = totals()
        time.sleep(seconds)
        rates = [(now - then) / seconds for now, then in zip(totals(), before, strict=True)]
        if doubt := station.state().doubt:
            raise SystemExit(doubt)
    return rates


def main(bundle: Path, frames: Path, rounds: int = 5, seconds: float = 2) -> None:
    with Inspector.open(bundle) as inspector:
        load_reference(inspector.bundle, inspector.profile())  # into the cache
    source = {"address": str(frames.resolve()), "loop": True}
    others = {"web": {"enabled": False}, "sampling": {"share": 0}}
    with tempfile.TemporaryDirectory() as name:

        def rates(watched: bool) -> list[float]:
            drift = {"enabled": watched}
            return run(write_config(Path(name), bundle, source, drift=drift, **others), seconds)

        pairs = [(rates(False), rates(True)) for _ in range(rounds)]
    fps, looked, busy = (statistics.median(on[index] for _, on in pairs) for index in range(3))
    ratios = sorted(round(on[0] / off[0], 3) for off, on in pairs)
    print(f"{fps:.0f} frames a second, {looked:.0f} of them looked at, in {busy:.1%} of one core")
    print(f"Frame rate, on against off: median {statistics.median(ratios):.3f} of {ratios}")


if __name__ == "__main__":
    typer.run(main)
