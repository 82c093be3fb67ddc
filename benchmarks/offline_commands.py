"""Seconds for `calibrate`, `commission`, `inspect` and `report`, start-up included.

    python -m benchmarks.offline_commands BUNDLE DATA/wood 76 760

Each command is a real process, on that many frames. They stand in for a larger set: each is one of
the set's photographs, shifted so that it counts as a part of its own, with noise. `calibrate` and
`commission` begin with an empty cache, as on a new machine. `report` has as many held-out frames
again, and `inspect` reads those. The last row is the Python API on frames that are in memory.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks.streams import Example, as_bgr, examples, write_labelled
from benchmarks.tables import print_table
from edge_app.inspector import Inspector
from edge_app.model.bundle import MANIFEST, Bundle
from edge_app.model.profiles import PROFILES, read_profiles
from edge_app.system.documents import write_document

_MOST_SHIFT = 24  # pixels


def shifted(photographs: Sequence[Example], count: int) -> Iterator[Example]:
    random = np.random.default_rng(0)
    for index, (pixels, mask, _) in enumerate(islice(cycle(photographs), count)):
        top, left = random.integers(_MOST_SHIFT, size=2).tolist()
        height, width = mask.shape
        pixels, mask = (
            cv2.copyMakeBorder(image, top, 0, left, 0, cv2.BORDER_REFLECT)[:height, :width]
            for image in (pixels, mask)
        )
        yield pixels, mask, str(index)


def write_video(frames: Sequence[np.ndarray], path: Path) -> None:
    size = frames[0].shape[1::-1]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 25, size)
    for pixels in frames:
        video.write(cv2.resize(as_bgr(pixels), size))
    video.release()


def set_up(bundle: Path, labelled: Path, count: int, folder: Path) -> list[np.ndarray]:
    """Writes an uncalibrated bundle, two labelled sets and a video. Returns the held-out frames."""
    shutil.copytree(bundle / "graphs", folder / "bundle/graphs")
    shutil.copy(bundle / MANIFEST, folder / "bundle")
    size = Bundle.open(bundle).model.preprocessing.frame_size
    for split in ("calibration", "test"):
        made = list(shifted(list(examples(labelled / split, size)), count))
        write_labelled(((pixels, mask, split + n) for pixels, mask, n in made), folder / split)
    frames = [pixels for pixels, _, _ in made]
    write_video(frames, folder / "test.mp4")
    return frames


def time_commands(folder: Path, frames: Sequence[np.ndarray]) -> dict[str, str]:
    cells: dict[str, str] = {}

    @contextmanager
    def timed(name: str, who: int) -> Iterator[None]:
        began, before = time.perf_counter(), sum(resource.getrusage(who)[:2])
        yield
        cpu = sum(resource.getrusage(who)[:2]) - before
        cells[name] = f"{time.perf_counter() - began:.1f} ({cpu:.1f})"

    def run(name: str, cache: str, command: str, *arguments: str) -> None:
        with timed(name, resource.RUSAGE_CHILDREN):
            done = subprocess.run(
                [sys.executable, "-m", "edge_app", command, "bundle", *arguments],
                cwd=folder,
                env=os.environ | {"LINEGUARD_CACHE": str(folder / cache)},
                capture_output=True,
                text=True,
            )
        if done.returncode:
            sys.exit(done.stderr)

    run("`calibrate`", "workstation", "calibrate", "calibration")
    run("`report`", "workstation", "report", "test")
    book = read_profiles(Bundle.open(folder / "bundle"))
    write_document(folder / "bundle" / PROFILES, book.model_copy(update={"profiles": ()}))
    run("`commission`", "device", "commission")
    run("`inspect`, a folder of PNGs", "device", "inspect", "test/images")
    run("`inspect`, an MPEG-4 video", "device", "inspect", "test.mp4")
    with Inspector.open(folder / "bundle") as inspector:
        profile = inspector.profile()
        list(inspector.inspect_all(frames[:4], profile))
        with timed("The Python API", resource.RUSAGE_SELF):
            for _ in inspector.inspect_all(frames, profile):
                pass
    return cells


def main(bundle: Path, labelled: Path, counts: list[int]) -> None:
    columns = []
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            os.environ["LINEGUARD_CACHE"] = str(Path(name, "device"))
            columns.append(time_commands(Path(name), set_up(bundle, labelled, count, Path(name))))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("Seconds (and seconds of CPU)", ["", *(f"{n:,} frames" for n in counts)], rows)


if __name__ == "__main__":
    typer.run(main)
