"""Letting a score spread to its surroundings, which tightens the flagged set of small defects.

A defect's faint rim or tail scores no higher than sound texture does, so a threshold that covers it
flags texture all over the frame. Once it takes a score from the defect's core, that need not be.
"""

import math

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn import functional

from edge_app.system.documents import Document

_BLOCK = 8  # pixels: a coarse grid keeps a long reach cheap
_SHIFTS = 1, 2, 4  # blocks: they add up to every distance within reach, each in one way


class Spreading(Document):
    share: float = Field(ge=0, lt=1)  # of a score that spreads: all above it keeps its size
    slope: PositiveFloat  # for each pixel


def spread(scores: Tensor, spreading: Spreading, tile_width: int) -> Tensor:
    """Raise each score to the highest of share × a block's peak × exp(−slope × distance).

    `scores` is (..., rows, columns) and covers the tile. Distance is rows plus columns, in pixels,
    from block to block.
    """
    rows, columns = map(int, scores.shape[-2:])
    side = max(round(_BLOCK * columns / tile_width), 1)  # in cells
    to_whole_blocks = 0, -columns % side, 0, -rows % side
    whole = functional.pad(scores.reshape(1, -1, rows, columns), to_whole_blocks)
    faded = functional.pad(functional.max_pool2d(whole, side) * spreading.share, [sum(_SHIFTS)] * 4)
    for axis in (2, 3):
        for shift in _SHIFTS:
            length = int(faded.shape[axis]) - 2 * shift
            before, here, after = (faded.narrow(axis, n * shift, length) for n in range(3))
            fade = math.exp(-spreading.slope * shift * _BLOCK)
            faded = torch.maximum(here, torch.maximum(before, after) * fade)
    for axis, cells in ((3, columns), (2, rows)):
        faded = faded.index_select(axis, torch.arange(cells, device=scores.device) // side)
    return torch.maximum(scores, faded.reshape(scores.shape))
