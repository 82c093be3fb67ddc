"""Resizing, RoIAlign and mask pasting from plain operators.

Bilinear sampling on a grid is separable: rows and columns each have their own cells and weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import MultiScaleRoIAlign

# Up to this many samples along a bin's side, gathering their corners is the faster way.
_MOST_GATHERED = 2


@dataclass(frozen=True)
class _Samples:
    """Where each box is sampled along one axis of its own pyramid level."""

    positions: Tensor  # (samples, boxes, bins), in cells
    shares: Tensor  # the same: each sample's part in its bin's mean
    length: Tensor  # (boxes, 1): the level's cells


def _weights(positions: Tensor, cells: int) -> Tensor:
    """The linear interpolation weight of each of `cells` cells at each position: (..., cells)."""
    return (1 - (positions[..., None] - torch.arange(cells, dtype=torch.float32)).abs()).relu()


def resize_pixels(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize a (1, H, W, C) image bilinearly to (width, height).

    OpenVINO's own Resize takes several times as long on an image's few channels.
    """
    _, height, width, channels = map(int, image.shape)
    lines = image.reshape(height, width * channels)
    for axis, length, resized, run in ((0, height, size[1], 1), (1, width, size[0], channels)):
        centres = ((np.arange(resized) + 0.5) * length / resized - 0.5).clip(0, length - 1)
        near, far = (
            lines.index_select(axis, torch.tensor(np.add.outer(p * run, range(run)).ravel()).long())
            for p in (np.floor(centres), np.ceil(centres))
        )
        shares = torch.tensor((centres % 1).repeat(run), dtype=torch.float32).unsqueeze(1 - axis)
        lines = near + (far - near) * shares
    return lines.reshape(1, size[1], size[0], channels)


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
    scale = _of_level(chosen, scales)

    def samples(axis: int) -> _Samples:
        bins = pool.output_size[axis]
        length = _of_level(chosen, [shape[axis] for shape in shapes])
        start = boxes[:, 1 - axis].reshape(-1, 1) * scale
        step = (sides[:, 1 - axis].reshape(-1, 1) * scale).clamp(min=1) / bins
        adaptive = pool.sampling_ratio <= 0
        most = math.ceil(shapes[0][axis] / bins) if adaptive else pool.sampling_ratio
        count = step.ceil() if adaptive else torch.tensor(float(most))
        sample = torch.arange(most, dtype=torch.float32).reshape(-1, 1, 1)
        positions = start + step * (
            torch.arange(bins, dtype=torch.float32) + (sample + 0.5) / count
        )
        shares = (positions <= length).float() * ((count > sample).float() / count)
        return _Samples(torch.minimum(positions, length - 1), shares, length)

    resample = _gather if 0 < pool.sampling_ratio <= _MOST_GATHERED else _multiply
    return resample(levels, chosen, samples(0), samples(1))


def _of_level(chosen: Tensor, values: Sequence[float]) -> Tensor:
    """(boxes, 1): each box's value, from its row of 0s with a 1 at its level."""
    return (chosen * torch.tensor(values, dtype=torch.float32)).sum(1, keepdim=True)


def _gather(levels: Sequence[Tensor], chosen: Tensor, rows: _Samples, columns: _Samples) -> Tensor:
    """Each bin as a weighted sum of its samples' corners, from a table of every level's cells."""
    channels = int(levels[0].shape[1])
    tables = [level.permute(0, 2, 3, 1).reshape(-1, channels) for level in levels]
    sizes = [int(table.shape[0]) for table in tables]

    def corners(axis: _Samples) -> tuple[Tensor, Tensor]:
        low = axis.positions.floor()
        far = (axis.positions - low) * axis.shares
        cells = torch.cat([low, torch.minimum(low + 1, axis.length - 1)])
        return cells, torch.cat([axis.shares - far, far])

    (down, down_weights), (across, across_weights) = corners(rows), corners(columns)
    taps, boxes, height = map(int, down.shape)
    width = int(across.shape[2])
    starts = down * columns.length + _of_level(chosen, [sum(sizes[:i]) for i in range(len(sizes))])
    as_rows, as_columns = (taps, 1, boxes, height, 1), (1, taps, boxes, 1, width)
    cells = (starts.reshape(as_rows) + across.reshape(as_columns)).reshape(-1).abs()
    # A NaN box would cast to any number, and a GPU does not survive an index outside its table.
    cells = torch.where(cells < sum(sizes), cells, 0.0).to(torch.int32)
    weights = (down_weights.reshape(as_rows) * across_weights.reshape(as_columns)).reshape(-1, 1)
    table, bins = torch.cat(tables), boxes * height * width
    # A sum of terms, unlike one over an axis, fuses into one pass.
    terms = (
        table.index_select(0, corner) * weight
        for corner, weight in zip(cells.split(bins), weights.split(bins), strict=True)
    )
    return reduce(torch.add, terms).reshape(boxes, height, width, channels).permute(0, 3, 1, 2)


def _multiply(levels: Sequence[Tensor], chosen: Tensor, *axes: _Samples) -> Tensor:
    """One matrix of weights for rows and one for columns, whatever the number of samples."""
    shapes = [(int(level.shape[2]), int(level.shape[3])) for level in levels]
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

    def matrix(axis: _Samples, offset: Tensor | float, cells: int) -> Tensor:
        return (_weights(axis.positions + offset, cells) * axis.shares[..., None]).sum(0)

    offsets = _of_level(chosen, [sum(lengths[:i]) for i in range(len(levels))])
    along = matrix(axes[long], offsets, sum(lengths))  # (boxes, bins, cells)
    across = matrix(axes[short], 0.0, breadth)
    strips = along.reshape(-1, sum(lengths)) @ atlas
    strips = strips.reshape(int(along.shape[0]), int(along.shape[1]), breadth, -1)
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
