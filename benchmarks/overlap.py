"""What `Inspector.inspect_all` gains over one frame at a time, on a real backend.

    python -m benchmarks.overlap BUNDLE DATA/wood

BUNDLE is calibrated on that set. The two take turns, on the same frames, which are in memory.
"""

import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.streams import line_stream
from edge_app.inspector import Inspector


def main(bundle: Path, labelled: Path, count: int = 30, rounds: int = 5) -> None:
    with Inspector.open(bundle) as inspector:
        profile, size = inspector.profile(), inspector.bundle.model.preprocessing.frame_size
        frames = list(line_stream(labelled, count, size=size))
        print(f"{inspector.runtime}, {inspector.depth} frames in flight")
        times = []
        for _ in range(rounds):
            began = time.perf_counter()
            alone = [inspector.inspect(frame, profile) for frame in frames]
            middle = time.perf_counter()
            together = list(inspector.inspect_all(frames, profile))
            times.append((middle - began, time.perf_counter() - middle))
    one, overlapped = np.median(times, axis=0) * 1000 / count
    print(f"One at a time {one:.1f} ms, overlapped {overlapped:.1f} ms: {one / overlapped:.2f}×")
    maps = [(a.scores, b.scores) for a, b in zip(alone, together, strict=True)]
    same = sum(np.array_equal(a.values, b.values) for a, b in maps if a and b)
    print(f"{same} of {count} score maps are the same, bit for bit")


if __name__ == "__main__":
    typer.run(main)
