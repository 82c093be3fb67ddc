"""How the peers train: on squares at about the frames' own scale, and in our precision."""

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

STRIDE = 32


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
    return Process(torch.device("cpu")).autocast()


def in_squares(pixels: np.ndarray, side: int) -> Size:
    """The size at which a frame is a row of squares."""
    return side * max(pixels.shape[1] // pixels.shape[0], 1), side


def cut(row: np.ndarray) -> list[np.ndarray]:
    return np.split(row, row.shape[1] // row.shape[0], axis=1)
