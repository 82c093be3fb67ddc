"""A training run, from a labelled set to a checkpoint."""

import hashlib
import math
import sys
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn
from torch.utils.data import DataLoader
from torchvision.models.detection import MaskRCNN

from calibration_tool.labels import LabelOptions
from edge_app.system.errors import LineguardError
from export.camera import Camera
from export.spreading import Spreading
from export.training import summary
from export.training.backbones import SCRATCH
from export.training.batches import Batch, Batches
from export.training.checkpoint import save_checkpoint
from export.training.devices import Process, join
from export.training.examples import Surveyed, prepare
from export.training.false_alarms import Spot, mine
from export.training.framing import network_input
from export.training.hold_out import hold_out
from export.training.network import NativeSize, has_dense_head
from export.training.recipe import Recipe
from export.training.reviewed import aim_at_false_alarms, reviewed_by_kind
from export.training.scout import has_scout
from export.training.scouting import try_scout
from export.training.spreading_choice import choose_spreading
from export.training.start import FineTuning, Start, start_run
from export.training.trainer import Trainer
from export.training.validation import Validation, few_of_each_kind, validate

_BATCH_PIXELS = 8 * 192 * 192
_SAVE_SECONDS = 60
_REPORTS = 5
_MINING_AT = 0.25, 0.55  # of the run


@dataclass(frozen=True)
class Trained:
    steps: int
    minutes: float
    validation: Validation


def train_model(
    data: Path | Sequence[Path],
    out: Path,
    recipe: Recipe,
    label_options: LabelOptions | None = None,
    camera: Camera | None = None,
    tuning: FineTuning | None = None,
    device: str | None = None,
    resume: bool = False,
) -> Trained:
    """Train, and write the checkpoint to `out`. Until then, `<out>.resume` holds the run."""
    saved = out.with_name(f"{out.name}.resume")
    _check_paths(out, saved, resume)
    with join(device) as process:
        console = Console(
            stderr=True, quiet=not process.leads, markup=False, highlight=False, soft_wrap=True
        )
        torch.manual_seed(recipe.seed)
        sets = [data] if isinstance(data, Path) else data
        start = start_run(sets, label_options or LabelOptions(), recipe, camera or Camera(), tuning)
        training, held_out = hold_out(start.frames, recipe.validation, recipe.seed, *start.history)
        for line in summary.describe(start, held_out, process):
            console.print(line)
        earlier = start.earlier and start.earlier.network.to(process.device)
        batches = _batches(start, training, recipe, process)
        trainer = Trainer(start.model.network, recipe, process, bool(tuning and tuning.frozen))
        run = _identify(start, recipe, tuning)
        if resume:
            trainer.restore(saved, run)

        def save() -> None:
            if process.leads:
                trainer.save(saved, run)

        judged = few_of_each_kind(held_out) if process.leads else []
        judge = partial(validate, frames=judged, preprocessing=start.preprocessing)
        miner = partial(mine, trainer.averaged, training, batches.examples, start.preprocessing)
        try:
            _follow(_steps(trainer, batches, process, miner), trainer, console, save, judge)
            trainer.settle(batches)
            after = judge(trainer.averaged)
            before = judge(earlier) if earlier else None
            spreading = scouting = None
            if recipe.spreading:
                spreading = _spreading(start, trainer.averaged, judged, after)
            if process.leads and has_scout(trainer.averaged):
                tried = [*judged, *few_of_each_kind(training)]
                scouting = try_scout(trainer.averaged, tried, start.preprocessing)
        except KeyboardInterrupt:
            save()
            raise LineguardError("Training was stopped. Add --resume to go on.") from None
        if spreading:
            console.print("Scores will spread round each defect, to cover its faint rim and tails.")
        if scouting:
            console.print(summary.stages(scouting))
            if not scouting.holds:
                del trainer.averaged.scout
        if process.leads:
            model = replace(
                start.model,
                network=trainer.averaged,
                validation_images=start.never_learned(training, held_out),
                spreading=spreading,
            )
            save_checkpoint(model, out)
            saved.unlink(missing_ok=True)
        minutes = trainer.seconds / 60
        for line in summary.conclude(after, before, start.may_have_learned(held_out)):
            console.print(line)
        console.print(summary.next_step(out, trainer.steps, minutes, tuned=bool(tuning)))
        return Trained(trainer.steps, minutes, after)


def _check_paths(out: Path, saved: Path, resume: bool) -> None:
    if out.exists():
        raise LineguardError(f"{out} already exists. Choose another --out, or remove it first.")
    if resume and not saved.exists():
        raise LineguardError(f"There is no run to resume: {saved} does not exist.")
    if saved.exists() and not resume:
        raise LineguardError(
            f"{saved} holds an unfinished run. Add --resume to go on, or remove it to start again."
        )


def _batches(start: Start, frames: list[Surveyed], recipe: Recipe, process: Process) -> Batches:
    network, preprocessing = start.model.network, start.preprocessing
    examples = prepare([frame.sample for frame in frames], preprocessing)
    if start.earlier:
        examples = aim_at_false_alarms(frames, examples, start.earlier.network, preprocessing)
    width, height = preprocessing.input_size
    # torchvision's transform scales by its input's size, so it must be given whole tiles.
    if recipe.crop and isinstance(network.transform, NativeSize):
        width, height = min(width, recipe.crop), min(height, recipe.crop)
    pixels = network_input(network, (width, height)).tensors[0, 0].numel()
    count = recipe.batch_size or min(max(_BATCH_PIXELS // pixels, 2), 16)
    share = max(count // process.count, 2)  # batch normalisation needs more than one
    blank, reviewed = network.transform.image_mean, reviewed_by_kind(frames, examples)
    return Batches(examples, recipe, (width, height), share, blank, process.rank, reviewed)


def _steps(
    trainer: Trainer, batches: Batches, process: Process, miner: Callable[[int, int], list[Spot]]
) -> Iterator[tuple[float, float]]:
    """Train until the budget is spent, giving the progress and the loss after each step."""
    recipe = batches.recipe
    epochs_per_step = batches.count * process.count / len(batches.examples)

    def progress() -> float:
        return recipe.progress(trainer.seconds, trainer.steps, trainer.steps * epochs_per_step)

    def freeze_when_due() -> None:
        due = recipe.first_stage_until < 1 and progress() >= recipe.first_stage_until
        if due and recipe.weights.lower() != SCRATCH:
            trainer.freeze_first_stage()

    began, loader = time.monotonic() - trainer.seconds, None
    freeze_when_due()  # a run may resume with no step left, and only its normalisation to settle
    batches.mined = [spot for spots in trainer.mined for spot in spots]
    while progress() < 1:
        if recipe.mining and len(trainer.mined) < bisect(_MINING_AT, progress()):
            trained_pixels = trainer.steps * batches.count * math.prod(batches.crop)
            trainer.mined.append(miner(len(trainer.mined), trained_pixels))
            batches.mined = [*batches.mined, *trainer.mined[-1]]
            loader = None  # its workers hold copies of `batches`
        if loader is None:
            loader = _load(batches, trainer.steps, process)
        batch = next(loader)
        freeze_when_due()
        torch.manual_seed(recipe.seed + trainer.steps)  # torchvision samples anchors and boxes
        factor = recipe.rate_factor(progress(), trainer.steps * epochs_per_step)
        loss = trainer.step(batch.to(process.device), factor)
        trainer.seconds = process.agree(time.monotonic() - began)
        yield progress(), loss


def _load(batches: Batches, step: int, process: Process) -> Iterator[Batch]:
    loader: DataLoader[Batch] = DataLoader(
        batches,
        batch_size=None,
        sampler=range(step, sys.maxsize),
        num_workers=process.loaders,
        multiprocessing_context="fork" if process.loaders else None,  # shares the mapped examples
    )
    return iter(loader)


def _follow(
    steps: Iterator[tuple[float, float]],
    trainer: Trainer,
    console: Console,
    save: Callable[[], None],
    judge: Callable[[MaskRCNN], Validation],
) -> None:
    """Show progress, and save and validate now and then."""
    save()  # so that a folder that cannot be written shows now, not after the run
    saved_at, reported, losses = trainer.seconds, 0, []
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Training", total=1)
        for progress, loss in steps:
            losses.append(loss)
            bar.update(task, completed=progress, description=f"Step {trainer.steps:,}")
            if trainer.seconds - saved_at >= _SAVE_SECONDS:
                save()
                saved_at = trainer.seconds
            if int(progress * _REPORTS) > reported:
                reported = int(progress * _REPORTS)
                figures = summary.figures(judge(trainer.averaged)) if progress < 1 else ""
                console.print(
                    f"{min(progress, 1):4.0%}  {trainer.seconds / 60:5.1f} min  "
                    f"step {trainer.steps:,}  loss {sum(losses) / len(losses):.3f}  {figures}"
                )
                losses.clear()


def _spreading(
    start: Start, network: MaskRCNN, frames: list[Surveyed], validation: Validation
) -> Spreading | None:
    """Without both kinds of frame to choose on, a fine-tuned model keeps what it had."""
    if not has_dense_head(network) or validation.auroc is None:
        return start.model.spreading
    defective = [frame for frame in frames if frame.defective]
    return choose_spreading(network, defective, validation.sound, start.preprocessing)


def _identify(start: Start, recipe: Recipe, tuning: FineTuning | None) -> str:
    """All that must stay the same when a run resumes. The budget may change."""
    parts = (
        recipe.model_dump(exclude={"minutes", "epochs", "steps", "weights"}),
        [value for key, value in vars(start.model).items() if key != "network"],
        [(frame.sample.group, frame.kinds, frame.chosen_by_score) for frame in start.frames],
        tuning and tuning.frozen,
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()
