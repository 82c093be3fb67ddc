"""Frames that were chosen by their score and then reviewed: few, and worth many crops each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing
from export.training.examples import Example, Surveyed
from export.training.false_alarms import worst_spots


def reviewed_by_kind(
    frames: Sequence[Surveyed], examples: Sequence[Example]
) -> list[list[Example]]:
    """The reviewed examples that are sound, and those that show each class."""
    kinds = defaultdict(list)
    for frame, example in zip(frames, examples, strict=True):
        for kind in sorted(frame.kinds) if frame.chosen_by_score else ():
            kinds[kind].append(example)
    return list(kinds.values())


def aim_at_false_alarms(
    frames: Sequence[Surveyed],
    examples: Sequence[Example],
    network: MaskRCNN,
    preprocessing: Preprocessing,
) -> list[Example]:
    """Point each overruled frame's crops at what stopped it, which random ones would miss."""

    def aim(frame: Surveyed, example: Example) -> Example:
        spots = [spot[1:] for spot in worst_spots(network, frame, example, preprocessing)]
        return replace(example, points=np.array(spots, int).reshape(-1, 2))

    return [
        aim(frame, example) if frame.chosen_by_score and not frame.defective else example
        for frame, example in zip(frames, examples, strict=True)
    ]
