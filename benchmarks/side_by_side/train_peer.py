"""Train a peer on a set's train split alone, for a set time, on a GPU if there is one.

python -m benchmarks.side_by_side.train_peer DATA/steel PEERS --model yolo26n-seg --minutes 24

The model may also be yolo26n-sem, supersimplenet, or patchcore, which takes the time that it needs.
Ultralytics leaves one core idle, so budgets are compared in core-minutes.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import torch
import typer
import yaml
from torch.utils._pytree import tree_map_only

from benchmarks.side_by_side.squares import DEVICE, GPU_BATCH, Squares, mixed_precision
from benchmarks.side_by_side.ultralytics_offline import MODELS, import_ultralytics

_BATCH = 8 if DEVICE.type == "cpu" else GPU_BATCH


def write_dataset(squares: Squares, folder: Path, semantic: bool) -> Path:
    from ultralytics.data.converter import convert_segment_masks_to_yolo_seg

    images, masks = folder / "images/train", folder / "masks/train"
    for part, place in enumerate((images, masks)):
        place.mkdir(parents=True)
        for index, pair in enumerate(squares.pairs):
            cv2.imwrite(str(place / f"{index}.png"), pair[part])
    if not semantic:
        convert_segment_masks_to_yolo_seg(masks, folder / "labels/train", len(squares.classes))
    # Ultralytics insists on a validation set. The last weights are kept, so it decides nothing.
    names = ["background"] * semantic + list(squares.classes)
    description = {"path": str(folder), "train": "images/train", "val": "images/train"}
    (folder / "set.yaml").write_text(yaml.safe_dump({**description, "names": names}))
    return folder / "set.yaml"


def train_yolo(squares: Squares, minutes: float, weights: Path | None, out: Path) -> int:
    """Gives the number of squares that it saw, at most."""
    ultralytics = import_ultralytics(out.parents[1])
    from ultralytics.data import utils

    utils.check_font = lambda name: None  # it would download a font, for plots that are off
    with tempfile.TemporaryDirectory() as scratch:
        peer = ultralytics.YOLO(weights or f"{out.stem}.yaml")
        # In its favour: a step for every batch and a brief warm-up, as a short run needs.
        peer.add_callback("on_pretrain_routine_end", _speed_up)
        peer.train(
            data=write_dataset(squares, Path(scratch), out.stem.endswith("-sem")),
            time=minutes / 60,
            epochs=10,  # from which it picks its optimiser, though the time ends the run
            imgsz=squares.side,
            device=DEVICE.type,
            workers=4,  # which it ignores on the CPU
            batch=_BATCH,
            nbs=_BATCH,
            warmup_epochs=0.3,
            flipud=0.5,
            cache=True,
            val=False,
            plots=False,
            amp=False,
            deterministic=False,
            project=scratch,
        )
        shutil.copy(peer.trainer.last, out)
    return (peer.trainer.epoch + 1) * len(squares.pairs)


def _speed_up(trainer) -> None:
    """No validation, one save at the end, and the precision and layout that our layers get."""
    trainer.validate, trainer.read_results_csv = lambda: ({}, 0), dict
    trainer.final_eval, trainer.save_model = trainer.save_model, lambda: False
    predict = trainer.model.to(memory_format=torch.channels_last).predict

    def quickly(images):
        with mixed_precision():
            outputs = predict(images.to(memory_format=torch.channels_last))
        return tree_map_only(torch.Tensor, torch.Tensor.float, outputs)

    trainer.model.predict = quickly


def main(
    labelled: Path,
    peers: Path,
    model: str = MODELS[0],
    minutes: float = 24,
    weights: Path | None = None,
) -> None:
    """Write MODEL.pt and MODEL.json into PEERS/SET. Without --weights, YOLO starts afresh."""
    out = peers / labelled.name / f"{model}.pt"
    out.parent.mkdir(parents=True, exist_ok=True)
    squares, started = Squares.of(labelled / "train"), time.process_time()
    if model in MODELS:
        start = weights.name if weights else "scratch"
        seen = train_yolo(squares, minutes, weights, out)
    elif model == "supersimplenet":
        from benchmarks.side_by_side.supersimplenet import SuperSimpleNet

        start, seen = "ImageNet", SuperSimpleNet(squares.side).fit(squares, minutes, out)
    elif model == "patchcore":
        from benchmarks.side_by_side.patchcore import PatchCore

        start, seen = "ImageNet", PatchCore(squares.side).fit(squares, out)
    else:
        raise typer.BadParameter(f"There is no peer '{model}'.")
    record = {
        "start": start,
        "minutes": minutes,
        "device": DEVICE.type,
        "side": squares.side,
        "squares_seen": seen,
        "core_minutes": round((time.process_time() - started) / 60, 1),
    }
    out.with_suffix(".json").write_text(json.dumps(record))


if __name__ == "__main__":
    typer.run(main)
