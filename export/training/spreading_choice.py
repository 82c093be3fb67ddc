"""Whether a model's scores should spread, and how far, chosen on held-out frames.

Spreading gains on the rare defect with a faint tail, which a few frames seldom show. What it costs
shows in every frame. So the choice goes by the cost alone.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing
from export.spreading import Spreading, spread
from export.training.examples import Surveyed, convert
from export.training.validation import tile_scores

_SLOPES = 0.03, 0.06, 0.125
_MOST_SHARE = 0.1
# Defects are measured at the verdict's threshold, which must lie above the share. One that does
# not would stop about this many of the sound frames, and be of no use.
_SOUND_ABOVE = 0.25
_LOW = 0.2  # of the share: a threshold such as a faint tail forces
_MOST_ADDED = 0.02  # of a defective frame, at that threshold


def choose_spreading(
    network: MaskRCNN,
    defective: Sequence[Surveyed],
    sound_peaks: np.ndarray,
    preprocessing: Preprocessing,
) -> Spreading | None:
    """The gentlest slope that adds little to the flagged set, or None where each adds much."""
    share = min(float(np.quantile(sound_peaks, 1 - _SOUND_ABOVE)), _MOST_SHARE)
    options = [Spreading(share=share, slope=slope) for slope in _SLOPES]
    added = np.mean([_added(network, frame, preprocessing, options) for frame in defective], 0)
    return next((o for o, area in zip(options, added, strict=True) if area <= _MOST_ADDED), None)


def _added(
    network: MaskRCNN, frame: Surveyed, preprocessing: Preprocessing, options: list[Spreading]
) -> list[float]:
    layout, width = preprocessing.layout(frame.size), preprocessing.input_size[0]
    tiles = layout.cut(convert(frame.sample, frame.sample.load().pixels, preprocessing))
    plain = [torch.from_numpy(tile_scores(network, tile)) for tile in tiles]

    def area(maps: list[torch.Tensor]) -> float:
        scores = layout.stitch([each.numpy() for each in maps])[layout.region.slices]
        return float((scores >= _LOW * options[0].share).mean())

    before = area(plain)
    return [area([spread(each, option, width) for each in plain]) - before for option in options]
