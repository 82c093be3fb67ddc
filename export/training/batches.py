"""Each step's batch. It depends on the seed, the step and what was mined, so a run can resume."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from calibration_tool.labels import IGNORE
from edge_app.inspection.regions import bounding_box
from edge_app.system.errors import LineguardError
from export.training.augment import Crop, flipped_crop, paste_defects, relight, warped_crop
from export.training.examples import Example, defects_of, labels_of
from export.training.false_alarms import Spot
from export.training.recipe import Recipe

_PLAIN = 0.2  # the share of crops that are only mirrored, as the camera might have given them
DEFECTIVE_SHARE = 0.4  # the least share of crops from defective frames, however rare those are
_PASTE = 0.5  # the share of defect-free crops that are given another frame's defects
_REVIEWED = 0.25  # the share of crops that are kept for reviewed frames, however few those are
_MINED = 0.15  # the share of crops that show a false alarm, once some have been mined
_MOST_INSTANCES = 32  # in one crop's targets, the largest first


class Batch(NamedTuple):
    images: Tensor  # float (N, channels, height, width), from 0 to 1
    labels: Tensor  # uint8 (N, height, width)
    targets: list[dict[str, Tensor]]  # torchvision's, for the first few images
    miss_weight: float  # of a missed defect pixel, against a falsely flagged one
    verdicts: bool  # whether the set has sound frames, to tell from the defective ones

    def to(self, device: torch.device) -> "Batch":
        targets = [{key: value.to(device) for key, value in t.items()} for t in self.targets]
        images, labels = self.images.to(device), self.labels.to(device)
        return self._replace(images=images, labels=labels, targets=targets)


class Batches(Dataset[Batch]):
    """`blank` is the network's mean pixel, which its own padding amounts to.

    `reviewed` holds the examples that were chosen by score, by kind: sound, or a class.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        recipe: Recipe,
        crop: tuple[int, int],
        count: int,
        blank: Sequence[float],
        rank: int = 0,
        reviewed: Sequence[Sequence[Example]] = (),
    ) -> None:
        self.examples = examples
        self.recipe = recipe
        self.crop = crop
        self.count = count
        self.blank = blank
        self.rank = rank
        self.reviewed = reviewed
        self.mined: Sequence[Spot] = ()
        self.defective = [example for example in examples if example.defect_area]
        self.sound = [example for example in examples if not example.defect_area]
        if not self.defective:
            raise LineguardError(
                "No training image shows a defect in the inspected region, so there is nothing to "
                "learn. Check the labels with `lineguard data check`, and any --region."
            )
        # Large defects are few and vary the most, so they are pasted more often.
        weights = np.array([example.defect_area for example in self.defective]) ** 0.25
        self.paste_odds = weights / weights.sum()
        # Where defects are rare, unseen ones score too low: weigh them as a tenth of all pixels.
        share = sum(e.defect_area for e in examples) / sum(e.marks.size for e in examples)
        self.miss_weight = float(np.clip(0.1 / share, 1, 4))

    def __getitem__(self, step: int) -> Batch:
        random = np.random.default_rng([self.recipe.seed, self.rank, step])
        width, height = self.crop
        images = np.empty((self.count, height, width, len(self.blank)), np.float32)
        images[:] = self.blank
        marks = np.full((self.count, height, width), IGNORE, np.uint16)
        for index in range(self.count):
            image, own = self._draw(random)
            place = np.s_[index, : len(own), : own.shape[1]]
            images[place], marks[place] = np.atleast_3d(image) / 255, own
        return Batch(
            torch.from_numpy(images).permute(0, 3, 1, 2),
            torch.from_numpy(labels_of(marks)),
            [instance_targets(own) for own in marks[: self.recipe.instance_images]],
            self.miss_weight,
            bool(self.sound),
        )

    def _draw(self, random: np.random.Generator) -> Crop:
        if self.reviewed and random.random() < _REVIEWED:
            return self._draw_reviewed(random)
        if self.mined and random.random() < _MINED:
            number, *point = self.mined[int(random.integers(len(self.mined)))]
            return self._draw_from(replace(self.examples[number], points=np.array([point])), random)
        if self.recipe.augmentation == "flip" or random.random() < _PLAIN:
            example = self.examples[int(random.integers(len(self.examples)))]
            return flipped_crop(example, self.crop, random)
        defective = random.random() < max(DEFECTIVE_SHARE, len(self.defective) / len(self.examples))
        pool = self.defective if defective else self.sound
        image, marks = warped_crop(pool[random.integers(len(pool))], self.crop, random)
        if not defective and random.random() < _PASTE:
            source = self.defective[random.choice(len(self.defective), p=self.paste_odds)]
            paste_defects(warped_crop(source, self.crop, random), (image, marks), random)
        return relight(image, random), marks

    def _draw_reviewed(self, random: np.random.Generator) -> Crop:
        """Each kind is as likely, so that two frames of a new class count among many overruled."""
        kind = self.reviewed[int(random.integers(len(self.reviewed)))]
        return self._draw_from(kind[int(random.integers(len(kind)))], random)

    def _draw_from(self, example: Example, random: np.random.Generator) -> Crop:
        """Often unchanged, since it is as the camera gave it that this frame fooled a model."""
        if self.recipe.augmentation == "flip" or random.random() < 0.5:
            return flipped_crop(example, self.crop, random)
        image, marks = warped_crop(example, self.crop, random)
        return relight(image, random), marks


def instance_targets(marks: np.ndarray) -> dict[str, Tensor]:
    values, areas = np.unique(marks[defects_of(marks)], return_counts=True)
    values = values[np.argsort(-areas)[:_MOST_INSTANCES]]
    masks = (marks == values[:, None, None]).view(np.uint8)
    boxes = np.array([bounding_box(mask) for mask in masks], np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return {
        "boxes": torch.from_numpy(boxes),
        "labels": torch.from_numpy(labels_of(values)).long(),
        "masks": torch.from_numpy(masks),
    }
