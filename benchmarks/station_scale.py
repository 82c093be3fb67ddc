"""How the station grows with its cameras and its frames' size. `station_speed` prints these."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.station_run import loaded_station, spread
from benchmarks.streams import WORST_CASE, Size, line_stream, write_frames
from edge_app.inspector import Inspector
from edge_app.model.bundle import MANIFEST, Bundle
from edge_app.model.profiles import PROFILES, ProfileBook, revision_of
from edge_app.system.documents import write_document

CAMERAS = (1, 4, 16)
SIZES = ((4096, 512), (4096, 2048), (8192, 4096))
_PHOTOGRAPHS = 3  # which differ in cost, so each is timed equally often


def cameras(bundle: Path, frames: Path, rounds: int) -> Iterator[str]:
    """The stations take turns. Each camera gives frames as fast as they are taken."""
    with ExitStack() as stack:
        stations = [stack.enter_context(loaded_station(bundle, frames, n)) for n in CAMERAS]
        rates = np.transpose([[station.rate(2) for station in stations] for _ in range(rounds)])
    for count, station, total in zip(CAMERAS, stations, rates, strict=True):
        yield (
            f"{count} camera(s) {np.median(total):.1f} frames/s in all; "
            f"of one's: {spread(total / rates[0])}\n    {station.report}"
        )


def sizes(bundle: Path, labelled: Path, wanted: tuple[Size, ...] = SIZES) -> Iterator[str]:
    """Every frame is defective, and is a photograph mirrored up to the size."""
    for size in wanted:
        with tempfile.TemporaryDirectory() as name:
            frames = write_frames(
                line_stream(labelled, _PHOTOGRAPHS, WORST_CASE, size), Path(name, "frames")
            )
            with loaded_station(resized(bundle, size, Path(name, "bundle")), frames) as station:
                each = 1 / station.rate(3, _PHOTOGRAPHS)
        megapixels = size[0] * size[1] / 1e6
        yield (
            f"{size[0]}x{size[1]} {1000 * each:.0f} ms a frame, "
            f"{1000 * each / megapixels:.1f} ms a megapixel\n    {station.report}"
        )


def resized(bundle: Path, size: Size, out: Path) -> Path:
    """The same graphs and thresholds, tiled over another frame. For timing: it promises nothing.

    It has no calibration frames, so drift has no reference and familiarity is not checked.
    """
    with Inspector.open(bundle) as inspector:
        manifest, profile = inspector.bundle.manifest, inspector.profile()
    tiled = manifest.model.preprocessing.model_copy(update={"frame_size": size, "fit": "tile"})
    model = manifest.model.model_copy(update={"preprocessing": tiled})
    shutil.copytree(bundle / "graphs", out / "graphs")
    write_document(out / MANIFEST, manifest.model_copy(update={"model": model}))
    moved = {"model_hash": Bundle.open(out).model_hash, "calibration_set": "none", "units": 0}
    profile = profile.model_copy(update=moved)
    profile = profile.model_copy(update={"revision": revision_of(profile)})
    write_document(out / PROFILES, ProfileBook(profiles=[profile]))
    return out
