"""How the peers see a set: as squares at about the frames' own scale, and in our precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.streams import Size, as_bgr
from calibration_tool.labels import read_dataset
from export.training.batches import DEFECTIVE_SHARE
from export.training.devices import Process
from export.training.examples import resize_marks

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GPU_BATCH = 32  # anomalib's default. A CPU gets further with more steps of fewer squares.
STRIDE = 32
BACKBONE = "resnet18.tv_in1k"  # for anomalib, whose wide ResNet-50 takes many times as long


@dataclass(frozen=True)
class Squares:
    classes: tuple[str, ...]
    pairs: list[tuple[np.ndarray, np.ndarray]]  # a BGR image and its labels

    @property
    def side(self) -> int:
        return len(self.pairs[0][0])

    @classmethod
    def of(cls, train: Path) -> "Squares":
        """Those with a defect are repeated where they are rare."""
        dataset = read_dataset(train)
        frames = [sample.load() for sample in dataset.samples]
        side = STRIDE * int(np.ceil(np.median([len(frame.labels) for frame in frames]) / STRIDE))
        sound, defective = [], []
        for frame in frames:
            size = in_squares(frame.pixels, side)
            image = cv2.resize(as_bgr(frame.pixels), size)
            labels = resize_marks(frame.labels * frame.defects, size)
            for pair in zip(cut(image), cut(labels), strict=True):
                (defective if pair[1].any() else sound).append(pair)
        repeats = round(DEFECTIVE_SHARE / (1 - DEFECTIVE_SHARE) * len(sound) / len(defective))
        return cls(dataset.classes, sound + defective * max(repeats, 1))


def mixed_precision() -> torch.autocast:
    return Process(DEVICE).autocast()


def in_squares(pixels: np.ndarray, side: int) -> Size:
    """The size at which a frame is a row of squares."""
    return side * max(pixels.shape[1] // pixels.shape[0], 1), side


def cut(row: np.ndarray) -> list[np.ndarray]:
    return np.split(row, row.shape[1] // row.shape[0], axis=1)


def as_rgb_batch(images: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(images)).to(DEVICE).flip(3).permute(0, 3, 1, 2) / 255


@torch.no_grad()
def maps_by_square(pixels: np.ndarray, side: int, forward: Callable) -> list[np.ndarray]:
    """An anomalib model's map, and that map with each square's peak set to the square's score."""
    row = cv2.resize(as_bgr(pixels), in_squares(pixels, side))
    found = [forward([square]) for square in cut(row)]
    own = [each.anomaly_map[0, 0].float() for each in found]
    decided = [m / m.max() * each.pred_score for m, each in zip(own, found, strict=True)]
    return [cv2.resize(torch.cat(m, 1).cpu().numpy(), pixels.shape[1::-1]) for m in (own, decided)]
