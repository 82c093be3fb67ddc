"""The settings of a training run. A recipe file holds any of them, and options override it."""

import math
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from edge_app.system.documents import Document, Format1

DEFAULT_MINUTES = 20.0
_WARM_UP = 0.03  # of the run
_LEAST_RATE = 0.5  # so that the weights keep moving, and their average is of many models


class Recipe(Document):
    format: Format1 = 1
    backbone: str = "mobilenetv3-large"
    weights: str = "imagenet"  # or "none", or a file
    dense_head: bool = True
    spreading: bool = True  # where validation shows that it costs little
    two_stage: bool = True  # for large frames, where the scout proves good enough
    # The run ends at whichever of these comes first.
    minutes: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None

    batch_size: int | None = Field(None, gt=0, le=4096)  # None: by the size of the crops
    crop: int | None = Field(192, ge=64, le=4096)  # None: whole tiles
    instance_images: PositiveInt = 2  # how many of a batch also train the instance heads
    augmentation: Literal["full", "flip"] = "full"
    mining: bool = True  # of the sound frames' false alarms
    first_stage_until: float = Field(0.2, ge=0, le=1)  # the share of the run; then it is frozen

    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    backbone_learning_rate: PositiveFloat = 1e-3
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.05, ge=0)
    milestones: tuple[PositiveInt, ...] = ()  # epochs; without them, a cosine down to a half
    gamma: PositiveFloat = 0.1

    validation: float = Field(0.1, ge=0, le=0.5)  # the share of groups held out
    seed: int = Field(0, ge=0, lt=1 << 32)

    @field_validator("backbone", "augmentation", "optimizer", mode="before")
    @classmethod
    def _in_any_case(cls, name: Any) -> Any:
        return name.strip().lower().replace("_", "-") if isinstance(name, str) else name

    def progress(self, seconds: float, steps: int, epochs: float) -> float:
        """The share of the run that is done."""
        minutes = self.minutes or (None if self.epochs or self.steps else DEFAULT_MINUTES)
        spent = (seconds / 60, minutes), (steps, self.steps), (epochs, self.epochs)
        return max(used / limit for used, limit in spent if limit)

    def rate_factor(self, progress: float, epochs: float) -> float:
        """What the learning rates are multiplied by at this point."""
        if self.milestones:
            return self.gamma ** sum(epochs >= milestone for milestone in self.milestones)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        return min(progress / _WARM_UP + 0.01, 1) * max(cosine, _LEAST_RATE)
