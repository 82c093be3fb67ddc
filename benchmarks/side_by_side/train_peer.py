"""Train a peer on a set's train split alone, on the CPU, for a set time.

python -m benchmarks.side_by_side.train_peer DATA/steel PEERS --model yolo26n-seg --minutes 24

Ultralytics leaves one core idle, so budgets are compared in core-minutes: on 2 cores, 24 minutes of
this stand against 12 of `lineguard train`.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import typer
import yaml

from benchmarks.side_by_side.ultralytics_offline import MODELS, import_ultralytics
from benchmarks.streams import as_bgr
from calibration_tool.labels import read_dataset


def write_dataset(train: Path, folder: Path, semantic: bool) -> Path:
    """A long frame is cut into near squares, since training shrinks each picture to 224 pixels."""
    from ultralytics.data.converter import convert_segment_masks_to_yolo_seg

    dataset = read_dataset(train)
    images, masks = folder / "images/train", folder / "masks/train"
    images.mkdir(parents=True)
    masks.mkdir(parents=True)
    for index, sample in enumerate(dataset.samples):
        whole = sample.load()
        count = max(whole.labels.shape[1] // whole.labels.shape[0], 1)
        for place, image in ((images, as_bgr(whole.pixels)), (masks, whole.labels)):
            for part, piece in enumerate(np.array_split(image, count, axis=1)):
                cv2.imwrite(str(place / f"{index}-{part}.png"), piece)
    if not semantic:
        convert_segment_masks_to_yolo_seg(masks, folder / "labels/train", len(dataset.classes))
    # Ultralytics insists on a validation set. The last weights are kept, so it decides nothing.
    names = ["background"] * semantic + list(dataset.classes)
    description = {"path": str(folder), "train": "images/train", "val": "images/train"}
    (folder / "set.yaml").write_text(yaml.safe_dump({**description, "names": names}))
    return folder / "set.yaml"


def main(
    labelled: Path,
    peers: Path,
    model: str = MODELS[0],
    minutes: float = 24,
    weights: Path | None = None,
) -> None:
    """Write MODEL.pt and MODEL.json into PEERS/SET. Without --weights it starts from scratch."""
    ultralytics = import_ultralytics(peers)
    from ultralytics.data import utils

    out = peers / labelled.name
    out.mkdir(exist_ok=True)
    utils.check_font = lambda name: None  # it would download a font, for plots that are off
    with tempfile.TemporaryDirectory() as scratch:
        dataset = write_dataset(labelled / "train", Path(scratch), model.endswith("-sem"))
        peer = ultralytics.YOLO(weights or f"{model}.yaml")
        started = time.process_time()
        peer.train(
            data=dataset,
            time=minutes / 60,
            imgsz=224,
            device="cpu",
            # In its favour: a step for every batch, as a short run needs, and no time spent on
            # anything but training.
            batch=8,
            nbs=8,
            flipud=0.5,
            cache=True,
            val=False,
            plots=False,
            amp=False,
            deterministic=False,
            project=scratch,
        )
        shutil.copy(peer.trainer.last, out / f"{model}.pt")
    record = {
        "start": weights.name if weights else "scratch",
        "minutes": minutes,
        "epochs": peer.trainer.epoch + 1,
        "core_minutes": round((time.process_time() - started) / 60, 1),
    }
    (out / f"{model}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    typer.run(main)
