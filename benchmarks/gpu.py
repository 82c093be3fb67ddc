"""The torch backend against stock torchvision on a GPU, and how far fp16 moves each risk.

    python -m benchmarks.gpu SHARED [--steel-model FILE] [--tile-model FILE] [--fabric-model FILE]

SHARED holds data/ and models/. Times run from a frame in host memory to its verdict, so they take
in both copies; the backend's own time, copies included, is given too.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import typer

from benchmarks import stock
from benchmarks.contest import (
    GOAL,
    STEEL_SIZE,
    Entry,
    Laps,
    name_of,
    overlapped,
    race,
    stock_checkpoint,
)
from benchmarks.line_bundle import line_bundle
from benchmarks.mixed_stream import stream
from benchmarks.streams import LINE, WORST_CASE, line_stream
from benchmarks.tables import print_table
from calibration_tool.calibration.bundles import calibrate_bundle
from calibration_tool.calibration.frame_sets import DatasetFrames
from calibration_tool.calibration.scoring import Scorer
from calibration_tool.evaluation.results import evaluate_profile
from calibration_tool.labels import LabelOptions
from edge_app.backends.torch_cuda import TorchCuda
from edge_app.inspection.verdicts import Verdict
from edge_app.inspector import Inspector
from edge_app.model.bundle import Bundle
from edge_app.model.profiles import Goal, Profile
from export.camera import Camera
from export.pipeline import export_checkpoint
from export.training.checkpoint import load_checkpoint

_FRAMES = 50
_STEEL_GOALS = [("fnr", 0.05), ("fnr", 0.1), ("fnr", 0.2), ("fdr", 0.2), ("escape", 0.05)]
_TILE_GOALS = [("fnr", 0.2), ("escape", 0.2), ("false-reject", 0.1)]
_FABRIC_GOALS = [("fnr", 0.1), ("escape", 0.1), ("false-reject", 0.05)]


def race_stock(
    inspector: Inspector, profile: Profile, eager: stock.Infer, frames: list[np.ndarray]
) -> list[Laps]:
    """Our laps, and stock's on the same tiles."""
    contenders = {
        "ours": partial(inspector.inspect, profile=profile),
        "stock": stock.contender(eager, inspector, profile),
    }
    race(contenders, frames, _FRAMES)  # stock's cuDNN plans for each count of boxes
    return list(race(contenders, frames, turn=25).values())


def speeds(name: str, entry: Entry, data: Path) -> Iterator[list[object]]:
    eager = stock.eager(entry.checkpoint.network, "cuda")
    for size in (STEEL_SIZE, (1600, 256)):
        with entry.open(size) as inspector:
            profile = inspector.profile(GOAL.name)
            for share in (LINE, WORST_CASE):
                frames = stream(data, size, share, _FRAMES)
                ours, theirs = race_stock(inspector, profile, eager, frames)
                tiles = inspector.prepare(frames[0])[1]
                yield [
                    name,
                    f"{name_of(size)}, {len(tiles)} tile{'s' * (len(tiles) > 1)}",
                    f"{share:.0%}",
                    ours.rejected,
                    f"{1000 * timeit(partial(inspector.infer, tiles), number=50) / 50:.2f}",
                    f"{ours.mean:.2f}",
                    f"{np.percentile(ours.milliseconds, 99):.2f}",
                    f"{theirs.mean:.1f}",
                    f"{theirs.mean / ours.mean:.1f}×",
                ]


def line_speeds(model: Path, labelled: Path, folder: Path) -> Iterator[list[object]]:
    """A set's own frames under its default profile, in two stages and in one."""
    checkpoint = load_checkpoint(model)
    eager = stock.eager(checkpoint.network, "cuda")
    for name, two_stage in (("two", True), ("one", False)):
        export_checkpoint(checkpoint, folder / name, Camera(), two_stage=two_stage)
        bundle = line_bundle(model, labelled, None, folder / name)
        with Inspector.open(bundle.path, backend="torch") as inspector:
            profile = inspector.profile()
            for share in (LINE, WORST_CASE):
                frames = list(line_stream(labelled, _FRAMES, share))
                ours, theirs = race_stock(inspector, profile, eager, frames)
                yield [
                    name,
                    f"{share:.0%}",
                    f"{1 - ours.verdicts[Verdict.PASS] / len(frames):.0%}",
                    f"{ours.mean:.2f}",
                    f"{overlapped(inspector, profile, frames * 4):.2f}",
                    f"{theirs.mean:.1f}",
                    f"{theirs.mean / ours.mean:.1f}×",
                ]


def risks(
    name: str,
    bundle: Bundle,
    data: Path,
    wanted: list[tuple[str, float]],
    options: LabelOptions | None = None,
) -> Iterator[list[object]]:
    """Test risk in fp32; in fp16 at fp32's threshold; and in fp16 at its own, as a station runs."""
    goals = [Goal(risk=risk, alpha=alpha) for risk, alpha in wanted]
    test = DatasetFrames.read(data / "test", bundle.model, options)
    profiles, scored = {}, {}
    for precision in ("fp32", "fp16"):
        done = calibrate_bundle(bundle, data / "calibration", goals, options, "torch", precision)
        with Scorer(bundle, done.runtime) as scorer:
            profiles[precision], scored[precision] = done.profiles, scorer.score(test)
    for goal in goals:
        if not all(goal.name in each for each in profiles.values()):
            yield [name, goal.name, *["refused"] * 4]
            continue
        full, moved, own = (
            evaluate_profile(profiles[calibrated][goal.name], scored[run], True).realised.value
            for calibrated, run in (("fp32", "fp32"), ("fp32", "fp16"), ("fp16", "fp16"))
        )
        yield [name, goal.name, f"{full:.4f}", f"{moved:.4f}", f"{moved - full:+.4f}", f"{own:.4f}"]


def main(
    shared: Path,
    steel_model: Path | None = None,
    tile_model: Path | None = None,
    fabric_model: Path | None = None,
) -> None:
    """The models are checkpoints from `lineguard train` on each set's train split."""
    print(TorchCuda.runtime("fp16"))
    data = shared / "data"
    checkpoints = {"stock checkpoint": stock_checkpoint(shared)}
    if steel_model:
        checkpoints["default model"] = load_checkpoint(steel_model)
    speed_rows, risk_rows = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, checkpoint in checkpoints.items():
            entry = Entry(checkpoint, data, Path(scratch, name), "torch", "fp16")
            speed_rows += speeds(name, entry, data)
            risk_rows += risks(f"{name}, steel", entry.steel, data / "steel", _STEEL_GOALS)
        header = [
            "Model",
            "Frame",
            "Defective",
            "Rejected",
            "Backend ms",
            "Mean ms",
            "p99 ms",
            "Stock ms",
            "Ratio",
        ]
        print_table("From frame to verdict", header, speed_rows)
        if tile_model:
            out = Path(scratch, "tile")
            bundle = export_checkpoint(load_checkpoint(tile_model), out, Camera()).bundle
            options = LabelOptions(mask_threshold=127)
            risk_rows += risks("default model, tile", bundle, data / "tile", _TILE_GOALS, options)
        if fabric_model:
            rows = list(line_speeds(fabric_model, data / "fabric", Path(scratch)))
            header = [
                "Stages",
                "Defective",
                "Stopped",
                "Mean ms",
                "Overlapped",
                "Stock ms",
                "Ratio",
            ]
            print_table("Fabric, from frame to verdict", header, rows)
            bundle = Bundle.open(Path(scratch, "two"))
            risk_rows += risks("default model, fabric", bundle, data / "fabric", _FABRIC_GOALS)
    header = ["Model", "Profile", "fp32", "fp16, same threshold", "Moved by", "fp16, own threshold"]
    print_table("Risk on the test split", header, risk_rows)


if __name__ == "__main__":
    typer.run(main)
