"""Train a peer on steel/train alone, on the CPU, for a set time.

python -m benchmarks.side_by_side.train_peer DATA PEERS --model yolo26n-seg --minutes 24

Ultralytics leaves one core idle, so budgets are compared in core-minutes: on 2 cores, 24 minutes of
this stand against 12 of `lineguard train`.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path

import typer
import yaml

from benchmarks.side_by_side.ultralytics_offline import MODELS, import_ultralytics

CLASSES = ["inclusion", "patch", "scratch"]


def write_dataset(train: Path, folder: Path, semantic: bool) -> Path:
    from ultralytics.data.converter import convert_segment_masks_to_yolo_seg

    shutil.copytree(train / "images", folder / "images/train")
    if semantic:
        shutil.copytree(train / "masks", folder / "masks/train")
    else:
        convert_segment_masks_to_yolo_seg(train / "masks", folder / "labels/train", len(CLASSES))
    # Ultralytics insists on a validation set. The last weights are kept, so it decides nothing.
    names = ["background", *CLASSES] if semantic else CLASSES
    description = {"path": str(folder), "train": "images/train", "val": "images/train"}
    (folder / "steel.yaml").write_text(yaml.safe_dump({**description, "names": names}))
    return folder / "steel.yaml"


def main(
    data: Path,
    peers: Path,
    model: str = MODELS[0],
    minutes: float = 24,
    weights: Path | None = None,
) -> None:
    """Write MODEL.pt and MODEL.json into PEERS. Without --weights it starts from scratch."""
    ultralytics = import_ultralytics(peers)
    from ultralytics.data import utils

    utils.check_font = lambda name: None  # it would download a font, for plots that are off
    with tempfile.TemporaryDirectory() as scratch:
        dataset = write_dataset(data / "steel/train", Path(scratch), model.endswith("-sem"))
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
        shutil.copy(peer.trainer.last, peers / f"{model}.pt")
    record = {
        "start": weights.name if weights else "scratch",
        "minutes": minutes,
        "epochs": peer.trainer.epoch + 1,
        "core_minutes": round((time.process_time() - started) / 60, 1),
    }
    (peers / f"{model}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    typer.run(main)
