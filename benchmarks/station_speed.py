"""The whole station against the Python API, and how it grows with cameras and frames.

    python -m benchmarks.station_speed DATA/fabric BUNDLE [DATA/wood BUNDLE ...] [--only streams]

Each bundle is calibrated on this machine, for the labelled set before it. `streams` runs for each
pair, and the other parts for the first. The station is that of `benchmarks.station_run`. The API is
a plain loop of `Inspector.inspect` over the same frames in memory, and the two take turns.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path

import numpy as np
import typer

from benchmarks.station_run import loaded_station, spread
from benchmarks.station_scale import cameras, sizes
from benchmarks.station_setup import write_config
from benchmarks.streams import LINE, WORST_CASE, line_stream, write_frames
from edge_app.app import App
from edge_app.config import read_config
from edge_app.inspection.verdicts import Result
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle

_FRAMES = 100  # in a stream, which is gone round
_PARTS = 60
_LOAD = 0.8  # of the station's highest rate, for its delay


class Part(str, Enum):
    STREAMS = "streams"
    DELAY = "delay"
    CAMERAS = "cameras"
    SIZES = "sizes"


def api_rate(
    inspect: Callable[[Iterator[np.ndarray]], Iterator[Result]],
    stream: Iterator[np.ndarray],
    seconds: float,
) -> float:
    """Every frame is finished, or one that stayed in flight would slow the next loop."""
    began = time.perf_counter()
    results = inspect(takewhile(lambda _: time.perf_counter() < began + seconds, stream))
    return sum(1 for _ in results) / (time.perf_counter() - began)


def against_api(bundle: Path, frames: list[np.ndarray], folder: Path, rounds: int) -> str:
    with Inspector.open(bundle) as inspector, loaded_station(bundle, folder) as station:
        profile = inspector.profile()
        stream = cycle(frames)
        plain = partial(map, partial(inspector.inspect, profile=profile))
        overlapped = partial(inspector.inspect_all, profile=profile)
        api_rate(overlapped, stream, 0.5)  # each is slow at first
        api_rate(plain, stream, 0.2)
        loop, whole, best = np.transpose(
            [
                (api_rate(plain, stream, 1.2), station.rate(1.8), api_rate(overlapped, stream, 1))
                for _ in range(rounds)
            ]
        )
    return (
        f"run {np.median(whole):.1f} frames/s; of the loop's {np.median(loop):.1f}: "
        f"{spread(whole / loop)}; of inspect_all's {np.median(best):.1f}: {spread(whole / best)}\n"
        f"    {station.report}"
    )


def strip_delay(bundle: Path, folder: Path) -> str:
    with loaded_station(bundle, folder) as station:
        pace = _LOAD * station.rate(2)
    with loaded_station(bundle, folder, frame_rate=pace) as station:
        station.rate(6)
    p50, p99 = station.report.delays_ms
    return (
        f"capture to verdict at {pace:.0f} frames/s: p50 {p50}, p99 {p99} ms\n    {station.report}"
    )


def part_delay(bundle: Path, frames: list[np.ndarray], folder: Path) -> str:
    """One part at a time, each after a rest. This station is in this process, and has no PLC."""
    seconds = []
    with tempfile.TemporaryDirectory() as name, Inspector.open(bundle) as inspector:
        profile = inspector.profile()
        source = {"address": str(folder), "loop": True}
        config = write_config(Path(name), bundle, source, mode="parts", profile=profile.name)
        with App(read_config(config)) as app:
            time.sleep(2)  # for the screen's server to load
            for number, pixels in enumerate(frames[:_PARTS]):
                for inspect in (
                    lambda number=number: app.station.inspect_part(str(number), "bench").result(),
                    lambda pixels=pixels: inspector.inspect(pixels, profile),
                ):
                    time.sleep(0.02)
                    began = time.perf_counter()
                    inspect()
                    seconds.append(time.perf_counter() - began)
    part, call = (1000 * statistics.median(seconds[first::2]) for first in (0, 1))
    return f"trigger to outcome {part:.1f} ms, {part / call:.2f} of inspect's {call:.1f} ms"


def main(pairs: list[Path], only: list[Part] | None = None, rounds: int = 3) -> None:
    parts = only or list(Part)
    for index, (labelled, bundle) in enumerate(zip(pairs[::2], pairs[1::2], strict=True)):
        size = Bundle.open(bundle).model.preprocessing.frame_size
        for share in (LINE, WORST_CASE) if Part.STREAMS in parts else (LINE,) * (not index):
            frames = list(line_stream(labelled, _FRAMES, share, size))
            title = f"{labelled.name}, {share:.0%} defective:"
            with tempfile.TemporaryDirectory() as name:
                folder = write_frames(frames, Path(name, "frames"))
                if Part.STREAMS in parts:
                    print(title, against_api(bundle, frames, folder, rounds), flush=True)
                if Part.DELAY in parts and not index and share == LINE:
                    print(title, strip_delay(bundle, folder), flush=True)
                    print(title, part_delay(bundle, frames, folder), flush=True)
                if Part.CAMERAS in parts and not index and share == LINE:
                    for line in cameras(bundle, folder, rounds):
                        print(title, line, flush=True)
    if Part.SIZES in parts:
        for line in sizes(pairs[1], pairs[0]):
            print(f"{pairs[0].name}, all defective:", line, flush=True)


if __name__ == "__main__":
    typer.run(main)
