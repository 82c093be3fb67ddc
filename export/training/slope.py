"""Whether a model's scores should spread, and how steeply, chosen on held-out frames.

Spreading gains on the rare defect with a faint tail, which a few frames seldom show. What it costs
shows in every frame. So the choice goes by the cost alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing
from export.spreading import spread
from export.training.examples import Surveyed, convert
from export.training.validation import tile_scores

_SLOPES = 0.03, 0.06, 0.125
_LOW = 0.02  # a threshold such as a faint tail forces
_MOST_ADDED = 0.02  # of a defective frame, at that threshold


@dataclass(frozen=True)
class Spreading:
    slope: float
    added: float  # the share of a defective frame that it adds to the flagged set


def choose_spreading(
    network: MaskRCNN, defective: Sequence[Surveyed], preprocessing: Preprocessing
) -> Spreading | None:
    """The gentlest slope that adds little to the flagged set, or None where each adds much."""
    added = np.mean([_added(network, frame, preprocessing) for frame in defective], 0)
    options = map(Spreading, _SLOPES, added.tolist())
    return next((option for option in options if option.added <= _MOST_ADDED), None)


def _added(network: MaskRCNN, frame: Surveyed, preprocessing: Preprocessing) -> list[float]:
    layout, width = preprocessing.layout(frame.size), preprocessing.input_size[0]
    tiles = layout.cut(convert(frame.sample, frame.sample.load().pixels, preprocessing))
    plain = [torch.from_numpy(tile_scores(network, tile)) for tile in tiles]

    def area(maps: list[torch.Tensor]) -> float:
        return (layout.stitch([each.numpy() for each in maps])[layout.region.slices] >= _LOW).mean()

    return [area([spread(each, slope, width) for each in plain]) - area(plain) for slope in _SLOPES]
