"""What a guarantee costs on each set, as the mean over seeds and over random splits by group.

python -m benchmarks.verdicts DATA... --work FOLDER [--seeds 3] [--recipe FILE] [--one-stage]

Each DATA holds train/, calibration/ and test/. The last two are pooled, and 70% of their groups
calibrate. This only reports: choose settings with `benchmarks.recipes`. A checkpoint that is
already in FOLDER, as <set>-<seed>.safetensors, is not trained again, and a stopped run resumes.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from calibration_tool.calibration.frame_sets import DatasetFrames, groups_sharing
from calibration_tool.calibration.scoring import Scorer
from calibration_tool.evaluation.bundles import runtime_and_profiles
from calibration_tool.method.choice import Refusal, choose
from calibration_tool.method.grid import THRESHOLDS, column_of
from calibration_tool.method.losses import flagged_share, sound_stopped, unit_losses, unit_means
from calibration_tool.method.measures import at_threshold, pooled_iou
from calibration_tool.method.splits import Pool
from calibration_tool.report.analyses import pool_units
from edge_app.model.bundle import Model
from edge_app.model.profiles import Goal, Risk
from edge_app.system.documents import read_document
from export.camera import Camera
from export.pipeline import export_checkpoint
from export.training.checkpoint import load_checkpoint
from export.training.recipe import Recipe
from export.training.run import train_model
from export.training.validation import Validation

ALPHAS = 0.05, 0.1
CALIBRATING = 0.7
FORMATS = {"Frames": "{:.0f}", "Frame AUROC": "{:.3f}", "IoU": "{:.3f}"}


def trained(data, model, recipe):
    if not model.exists():
        train_model(data, model, recipe, resume=Path(f"{model}.resume").exists())
    return load_checkpoint(model)


def unseen(checkpoint, sets):
    """The sets' frames, and their groups that hold a copy of a training image."""
    model = Model(
        name="",
        score_map="dense",
        classes=checkpoint.classes,
        preprocessing=checkpoint.preprocessing,
    )
    read = [DatasetFrames.read(path, model) for path in sets]
    learned = checkpoint.training_images or ()
    seen = {group for frames in read for group in groups_sharing(frames, learned)}
    if seen:
        print(f"Left out, as the model has seen them: {sorted(seen)}", file=sys.stderr)
    return read, seen


def scored(checkpoint, sets, two_stage=True):
    """The sets' groups as a station scores them, less any with a copy of a training image."""
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary, "bundle")
        bundle = export_checkpoint(
            checkpoint, out, Camera(), fp16=False, two_stage=two_stage
        ).bundle
        read, seen = unseen(checkpoint, sets)
        with Scorer(bundle, runtime_and_profiles(bundle)[0]) as scorer:
            units = pool_units([scorer.score(frames) for frames in read])
    return {key: frames for key, frames in units.items() if key[1] not in seen}


def ranking(units):
    """A frame's peak ranks as the number of thresholds that stop it."""
    frames = [frame for unit in units.values() for frame in unit]
    peaks = np.array([frame.stopped.sum() for frame in frames])
    defective = np.array([bool(frame.defects) for frame in frames])
    iou = pooled_iou(at_threshold(units, 0.5))
    return Validation(peaks[defective], peaks[~defective], len(units), iou)


def defective_area(frame):
    return flagged_share(frame) if frame.defects else None


def over_splits(units, count):
    """The mean of each figure on the groups that did not calibrate. A refusal stops every frame."""
    width = len(THRESHOLDS)
    tables = {
        "Sound stopped": unit_means(units, sound_stopped, width),
        "Escapes": unit_losses(units, Risk.ESCAPE),
        "Flagged area": unit_means(units, defective_area, width),
        "FNR": unit_losses(units, Risk.FNR),
    }
    found = defaultdict(list)
    for calibrates in Pool(units, Risk.ESCAPE).draw(CALIBRATING, count):
        part = {key: units[key] for key, chosen in zip(units, calibrates, strict=True) if chosen}
        for alpha in ALPHAS:
            try:
                choice = choose(part, Goal(risk=Risk.GUARD, alpha=alpha), {})
                stop = choice.rule.pass_below
                outline = choice.threshold if Risk.FNR in choice.bounds else 0
            except Refusal:
                stop = outline = 0
            thresholds = stop, stop, outline, outline
            for (name, (keys, values)), threshold in zip(tables.items(), thresholds, strict=True):
                if testing := [place for place, key in enumerate(keys) if key not in part]:
                    found[name, alpha].append(values[testing, column_of(threshold)].mean())
    return {
        f"{name}, α = {alpha}": np.mean(found[name, alpha]) if found[name, alpha] else None
        for name in tables
        for alpha in ALPHAS
    }


def figures(units, splits):
    ranked = ranking(units)
    frames = len(ranked.defective) + len(ranked.sound)
    plain = {"Frames": frames, "Frame AUROC": ranked.auroc, "IoU": ranked.iou}
    return plain | over_splits(units, splits)


def print_table(columns):
    """`columns` has a list of runs' figures for each title. A cell is their mean and range."""

    def cell(name, runs):
        values = [run[name] for run in runs if run[name] is not None]
        show = FORMATS.get(name, "{:.1%}").format
        spread = f" ({show(min(values))}–{show(max(values))})" if len(set(values)) > 1 else ""
        return show(np.mean(values)) + spread if values else ""

    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values()))[0]:
        print(f"| {name} | {' | '.join(cell(name, runs) for runs in columns.values())} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True, help="for checkpoints")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--splits", type=int, default=400)
    parser.add_argument("--recipe", type=Path)
    parser.add_argument("--one-stage", action="store_true", help="score whole tiles")
    given = parser.parse_args()
    recipe = read_document(given.recipe, Recipe) if given.recipe else Recipe()
    columns = defaultdict(list)
    for data in given.data:
        for seed in range(given.seeds):
            model = given.work / f"{data.name}-{seed}.safetensors"
            checkpoint = trained(data / "train", model, recipe.model_copy(update={"seed": seed}))
            units = scored(checkpoint, [data / "calibration", data / "test"], not given.one_stage)
            columns[f"`{data.name}`"].append(figures(units, given.splits))
    print_table(columns)


if __name__ == "__main__":
    main()
