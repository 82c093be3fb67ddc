"""Whether a trained scout is good enough to keep: it must lose no defect worth naming."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torchvision.models.detection import MaskRCNN

from edge_app.model.preprocessing import Preprocessing, resize
from export.graph import FixedGraph
from export.training.examples import Surveyed, convert
from export.two_stage import TwoStageGraph

_SEEN = 0.5  # the score from which the model has seen a defect
_KEPT = 0.25  # and what must be left of it in a window, which has less context
_MOST_LOST = 0.05
_MOST_CROWDED = 0.5  # past this, the two stages save little time


@dataclass(frozen=True)
class Scouting:
    seen: int  # defective frames in which the model, on whole tiles, sees a defect
    lost: int  # those of them in which the two stages see none
    sound: int  # tiles
    crowded: int  # those of them that are scored whole after all

    @property
    def holds(self) -> bool:
        safe = self.seen > 0 and self.lost <= _MOST_LOST * self.seen
        return safe and self.crowded < _MOST_CROWDED * self.sound


@torch.no_grad()
def try_scout(
    network: MaskRCNN, frames: Sequence[Surveyed], preprocessing: Preprocessing
) -> Scouting:
    network, size = copy.deepcopy(network).cpu(), preprocessing.input_size
    whole, windows = FixedGraph(network, size, "dense", None), TwoStageGraph(network, size, None)
    seen = lost = sound = crowded = 0
    for frame in frames:
        best = kept = 0.0
        for tile, defects in _tiles(frame, preprocessing):
            scores, _, full = windows(tile)
            if not frame.defective:
                sound, crowded = sound + 1, crowded + int(full)
            elif defects.any():
                own = resize(whole(tile)[0][0].numpy(), size)[defects].max()
                best = max(best, own)
                kept = max(kept, own if full else resize(scores[0].numpy(), size)[defects].max())
        seen += int(best >= _SEEN)
        lost += int(best >= _SEEN and kept < _KEPT)
    return Scouting(seen, lost, sound, crowded)


def _tiles(
    frame: Surveyed, preprocessing: Preprocessing
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """Each tile with a defect and where that lies, or else a few of a sound frame's tiles."""
    labelled, layout = frame.sample.load(), preprocessing.layout(frame.size)
    tiles = layout.cut(convert(frame.sample, labelled.pixels, preprocessing))
    masks = layout.cut(labelled.defects[layout.region.slices].astype(np.uint8) * 255)
    pairs = [(tile, mask[0, ..., 0] > 0) for tile, mask in zip(tiles, masks, strict=True)]
    wanted = [pair for pair in pairs if pair[1].any()] if frame.defective else pairs
    for tile, defects in wanted[:: len(wanted) // 4 + 1]:
        yield torch.from_numpy(tile), defects
