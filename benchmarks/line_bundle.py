"""A set's own model as a line would run it: exported for a frame size, and calibrated at it.

python -m benchmarks.line_bundle CHECKPOINT DATA/fabric OUT [--size 1600x256]
"""

import tempfile
from pathlib import Path

import typer

from benchmarks.streams import Size, examples, write_labelled
from calibration_tool.calibration.bundles import calibrate_bundle, commission_bundle
from calibration_tool.calibration.frame_sets import DatasetFrames, groups_sharing
from calibration_tool.commands.calibrate import DEFAULT_ALPHAS
from calibration_tool.labels import LabelOptions
from edge_app.model.bundle import Bundle
from edge_app.model.preprocessing import parse_size
from edge_app.model.profiles import Goal, Risk, read_profiles
from edge_app.outputs.drift.store import cached_looks
from edge_app.system.errors import LineguardError

GOALS = [Goal(risk=Risk.GUARD, alpha=alpha) for alpha in DEFAULT_ALPHAS]


def line_bundle(checkpoint: Path, labelled: Path, size: Size | None, out: Path) -> Bundle:
    """The bundle at `out`, with the default profiles. What is there already is not made again."""
    if not out.exists():
        from export.camera import Camera
        from export.pipeline import export_checkpoint
        from export.training.checkpoint import load_checkpoint

        export_checkpoint(load_checkpoint(checkpoint), out, Camera(frame_size=size))
    bundle = Bundle.open(out)
    if read_profiles(bundle).profiles:
        done = commission_bundle(bundle)
    else:
        with tempfile.TemporaryDirectory() as folder:
            data = write_labelled(examples(labelled / "calibration", size), Path(folder))
            frames = DatasetFrames.read(data, bundle.model)
            seen = frames.as_stated(groups_sharing(frames, bundle.model.training_images or ()))
            done = calibrate_bundle(bundle, data, GOALS, LabelOptions(leave_out=seen))
    if not done.profiles:
        raise LineguardError(" ".join(done.refusals.values()))
    cached_looks(bundle, next(iter(done.profiles.values())))  # as `lineguard commission` does
    return bundle


def main(checkpoint: Path, labelled: Path, out: Path, size: str | None = None) -> None:
    line_bundle(checkpoint, labelled, parse_size(size) if size else None, out)


if __name__ == "__main__":
    typer.run(main)
