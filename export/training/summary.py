"""What `train` tells its user before, during and after a run."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from export.stock_settings import StockSettings
from export.training.brought import STOCK
from export.training.devices import Process
from export.training.examples import Surveyed
from export.training.scouting import Scouting
from export.training.start import Start
from export.training.validation import Validation

_LEAST_STEPS = 1000
_LEAST_TUNING_STEPS = 200
_FEW_FRAMES = 30  # of either kind


def describe(start: Start, held_out: Sequence[Surveyed], process: Process) -> Iterator[str]:
    frames, preprocessing = start.frames, start.preprocessing
    precision = str(process.precision).removeprefix("torch.")
    yield f"Training {start.model.name} on {process.count} × {process.device.type} in {precision}"
    yield f"  images    {_count(frames)}"
    if reviewed := [frame for frame in frames if frame.chosen_by_score]:
        yield f"  reviewed  {_count(reviewed)}; chosen by score, so they only train"
    yield f"  held out  {_count(held_out) if held_out else 'none'}"
    new = start.new_classes
    yield "  classes   " + ", ".join(f"{c} (new)" if c in new else c for c in start.model.classes)
    fit = "in tiles of" if preprocessing.fit == "tile" else "stretched to"
    size = "×".join(map(str, preprocessing.input_size))
    yield f"  input     {preprocessing.colour}, {fit} {size}"
    yield from _cautions(start, bool(held_out))


def _count(frames: Sequence[Surveyed]) -> str:
    return f"{len(frames):,}, of which {sum(not frame.defective for frame in frames):,} defect-free"


def _cautions(start: Start, validates: bool) -> Iterator[str]:
    fair = [dataset for dataset in start.sets if not dataset.chosen_by_score]
    if all(frame.defective for frame in start.frames):
        yield (
            "No image is defect-free, so the model never sees a whole good frame, and nothing "
            "here shows how many it will stop. Add defect-free images."
        )
    if not fair:
        yield (
            "Every image was chosen by its score, so the model will forget ordinary frames. "
            "Name its original set too."
        )
    if start.new_classes and start.earlier:
        yield (
            f"The checkpoint's classes are {', '.join(start.earlier.classes)}. If a new class is "
            "one of those by another name, stop, and give their names in order with --classes."
        )
    if start.earlier and start.earlier.name in STOCK and start.earlier.preprocessing is None:
        assumed = StockSettings().assumptions()
        yield f"Assumed {assumed}. Give a --factory if the checkpoint was trained otherwise."
    for dataset in fair if validates else ():
        if not (dataset.grouped or dataset.independent_images):
            yield (
                f"{dataset.path} has no groups, so one part may be on both sides and flatter "
                "the validation."
            )
    if any(dataset.boxes for dataset in start.sets):
        yield "Some labels are boxes, so the model will learn to flag boxes, not outlines."


def figures(validation: Validation) -> str:
    """Those that the held-out frames allow, on one line."""
    parts = []
    if validation.auroc is not None:
        stopped = f"{validation.stopped()[1]} of {len(validation.sound)}"
        parts += [f"frame AUROC {validation.auroc:.3f}", f"sound frames stopped {stopped}"]
    if validation.iou is not None:
        parts.append(f"IoU {validation.iou:.3f}")
    return "  ".join(parts)


def conclude(after: Validation, before: Validation | None, maybe_learned: bool) -> Iterator[str]:
    """`maybe_learned`: the starting checkpoint may have trained on held-out frames."""
    defective, sound = len(after.defective), len(after.sound)
    if not defective:
        yield "No defective frame was held out, so nothing here shows how good the model is."
        return
    yield f"Validation frames: {defective} defective and {sound} sound, in {after.groups} group(s)"
    if before:
        yield f"  before  {figures(before)}"
    yield f"  {'after   ' if before else ''}{figures(after)}"
    if sound:
        yield (
            f"Sound frames are counted at the threshold that stops {after.stopped()[0]} of these "
            f"{defective} defective ones. A guarantee needs a margin, and usually stops more."
        )
    else:
        yield "No sound frame was held out, so nothing here shows how many the model will stop."
    if min(defective, sound or defective) < _FEW_FRAMES:
        yield "So few frames give only a rough idea. `lineguard evaluate` measures on a test set."
    if maybe_learned:
        yield "The starting checkpoint may have trained on some of them, which flatters both."


def stages(scouting: Scouting) -> str:
    found = (
        f"it loses the defect in {scouting.lost} of the {scouting.seen} training and validation "
        f"frames in which the model sees one, and leaves {scouting.crowded} of {scouting.sound} "
        "sound tiles to be scored whole"
    )
    if scouting.holds:
        return f"A scout will pick the windows to score, which is several times as fast: {found}."
    return f"Every tile will be scored whole, since the scout is not good enough: {found}."


def next_step(out: Path, steps: int, minutes: float, tuned: bool) -> str:
    least = _LEAST_TUNING_STEPS if tuned else _LEAST_STEPS
    if steps >= least:
        return f"Wrote {out}. Next: lineguard export {out} --out BUNDLE"
    return (
        f"Wrote {out}, but the run was too short for a line: it ended at step {steps:,}, and "
        f"{'fine-tuning' if tuned else 'a new model'} takes {least:,} at the least. Train again "
        f"with --minutes {math.ceil(1.2 * minutes * least / max(steps, 1))} or more."
    )
