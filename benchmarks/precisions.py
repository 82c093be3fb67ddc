"""What each CPU runtime and precision does to speed, risk and flagged area on steel.

    python -m benchmarks.precisions SHARED MODEL

int8 is quantised on steel/train, and each row is calibrated on its own runtime.
"""

import tempfile
from pathlib import Path

import typer

from benchmarks.contest import GOAL, Entry, stock_checkpoint
from benchmarks.side_by_side import accuracy
from benchmarks.tables import print_table
from edge_app.backends import fastest_runtime, find_backend
from edge_app.commands.timing import time_frames
from edge_app.inspector import Inspector
from export.training.checkpoint import load_checkpoint


def row(inspector: Inspector, entry: Entry, data: Path) -> list[str]:
    measured = accuracy.measure(lambda pixels: inspector.score(pixels).values, data)
    name = f"{inspector.runtime.backend} {inspector.runtime.precision}"
    if not isinstance(measured, accuracy.Accuracy):
        return [name, "", *["refused"] * 3]
    profile = entry.profile.model_copy(
        update={"runtime": inspector.runtime, "threshold": measured.threshold}
    )
    timing = time_frames(inspector, profile, accuracy.test_frames(data), 1)
    return [name, f"{timing.milliseconds['total']['p50']:.2f}", *measured.cells()]


def main(shared: Path, model: Path) -> None:
    rows = []
    for name, checkpoint in (
        ("Default", load_checkpoint(model)),
        ("Stock", stock_checkpoint(shared)),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            entry = Entry(checkpoint, shared / "data", Path(scratch), "openvino", "int8")
            for backend in ("onnxruntime", "openvino"):
                for precision in reversed(list(find_backend(backend).precisions())):
                    runtime = fastest_runtime(entry.steel, backend, precision)
                    with Inspector(entry.steel, runtime) as inspector:
                        rows.append([name, *row(inspector, entry, shared / "data")])
    print_table(f"Steel at {GOAL.name}", ["Model", "Runtime", "p50 ms", *accuracy.HEADER], rows)


if __name__ == "__main__":
    typer.run(main)
