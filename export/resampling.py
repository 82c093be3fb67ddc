"""RoIAlign and mask pasting as matrix products.

Bilinear sampling on a grid is separable: one matrix of weights for rows and one for columns.
That needs no special operator, and on a CPU it is several times faster than gathering corners.
"""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import MultiScaleRoIAlign


def _weights(positions: Tensor, cells: int) -> Tensor:
    """The linear interpolation weight of each of `cells` cells at each position: (..., cells)."""
    return (1 - (positions[..., None] - torch.arange(cells, dtype=torch.float32)).abs()).relu()


def roi_align(
    pool: MultiScaleRoIAlign, levels: Sequence[Tensor], boxes: Tensor, image_height: int
) -> Tensor:
    """What `pool` gives for (1, C, H, W) pyramid levels: (boxes, C, bins, bins)."""
    shapes = [(int(level.shape[2]), int(level.shape[3])) for level in levels]
    scales = [2.0 ** round(math.log2(height / image_height)) for height, _ in shapes]
    sides = boxes[:, 2:] - boxes[:, :2]
    area = sides[:, :1] * sides[:, 1:]

    # A box moves up one level each time its side doubles.
    first = round(-math.log2(scales[0]))
    steps = [first + i - pool.canonical_level - 1e-6 for i in range(len(levels))]
    limits = [0.0, *((pool.canonical_scale * 2**step) ** 2 for step in steps[1:]), 3e38]
    chosen = (area >= torch.tensor(limits[:-1])).float() - (
        area >= torch.tensor(limits[1:])
    ).float()

    def of_level(values: Sequence[float]) -> Tensor:
        return (chosen * torch.tensor(values, dtype=torch.float32)).sum(1, keepdim=True)

    # The levels lie end to end along their longer axis, which is summed over first.
    long, short = (0, 1) if shapes[0][0] >= shapes[0][1] else (1, 0)
    lengths = [shape[long] for shape in shapes]
    breadth = shapes[0][short]
    atlas = torch.cat(
        [
            functional.pad(
                level.permute(0, 2 + long, 2 + short, 1), (0, 0, 0, breadth - shape[short])
            )
            for level, shape in zip(levels, shapes, strict=True)
        ],
        1,
    ).reshape(sum(lengths), -1)
    scale = of_level(scales)

    def axis_weights(axis: int, offset: Tensor | float, cells: int) -> Tensor:
        bins = pool.output_size[axis]
        length = of_level([shape[axis] for shape in shapes])
        start = boxes[:, 1 - axis].reshape(-1, 1) * scale
        step = (sides[:, 1 - axis].reshape(-1, 1) * scale).clamp(min=1) / bins
        adaptive = pool.sampling_ratio <= 0
        most = math.ceil(shapes[0][axis] / bins) if adaptive else pool.sampling_ratio
        count = step.ceil() if adaptive else torch.tensor(float(most))
        terms = []
        for sample in range(most):  # a sum of terms, unlike one over an axis, fuses into one pass
            positions = start + step * (
                torch.arange(bins, dtype=torch.float32) + (sample + 0.5) / count
            )
            share = (positions <= length).float() * ((count > sample).float() / count)
            terms.append(
                _weights(torch.minimum(positions, length - 1) + offset, cells) * share[..., None]
            )
        return reduce(torch.add, terms)  # (boxes, bins, cells)

    offsets = of_level([sum(lengths[:i]) for i in range(len(levels))])
    along = axis_weights(long, offsets, sum(lengths))
    across = axis_weights(short, 0.0, breadth)
    strips = along.reshape(-1, sum(lengths)) @ atlas
    strips = strips.reshape(int(boxes.shape[0]), pool.output_size[long], breadth, -1)
    return (across[:, None] @ strips).permute(0, 3, 1 + long, 1 + short)


def paste(masks: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Draw (boxes, M, M) masks on images of (width, height), exactly as torchvision does.

    It pads each mask with a pixel of zeros, widens the box to match, and truncates the box to
    whole pixels with the far edge included.
    """
    side = int(masks.shape[-1])
    centres = (boxes[:, 2:] + boxes[:, :2]) * 0.5
    halves = (boxes[:, 2:] - boxes[:, :2]) * (0.5 * (side + 2) / side)
    low, high = centres - halves, (centres + halves).floor()
    low = low.relu().floor() - (-low).relu().floor()  # towards zero
    steps = (side + 2) / (high - low + 1).clamp(min=1)

    def axis_weights(axis: int) -> Tensor:
        pixels = torch.arange(size[axis], dtype=torch.float32) + 0.5
        positions = (pixels - low[:, axis : axis + 1]) * steps[:, axis : axis + 1] - 0.5
        return _weights(positions - 1, side)  # cell 0 of the padded mask is padding

    return axis_weights(1) @ (masks @ axis_weights(0).transpose(1, 2))
