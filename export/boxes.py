"""Box arithmetic with fixed shapes. Boxes are float32 rows of x0, y0, x1, y1."""

import torch
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder

# Round r settles every box whose chain of stronger overlapping boxes is at most r long.
_NMS_ROUNDS = 8


def decode(coder: BoxCoder, deltas: Tensor, references: Tensor, size: tuple[int, int]) -> Tensor:
    """Move each reference box by its deltas, and clip it to an image of (width, height)."""
    deltas = deltas / torch.tensor(coder.weights)
    sides = references[:, 2:] - references[:, :2]
    centres = references[:, :2] + (deltas[:, :2] + 0.5) * sides
    halves = torch.exp(deltas[:, 2:].clamp(max=coder.bbox_xform_clip)) * sides * 0.5
    corners = torch.cat([centres - halves, centres + halves], 1)
    return torch.minimum(corners.relu(), torch.tensor([*size, *size], dtype=torch.float32))


def large_enough(boxes: Tensor, side: float) -> Tensor:
    """1 for each box whose sides are both at least `side`, else 0."""
    sides = boxes[:, 2:] - boxes[:, :2]
    return (torch.minimum(sides[:, 0], sides[:, 1]) >= side).float()


def suppress(
    boxes: Tensor, groups: Tensor, valid: Tensor, threshold: float, count: int
) -> tuple[Tensor, Tensor]:
    """Greedy non-maximum suppression within groups, of boxes sorted by falling score.

    Returns the indices of the first `count` survivors, and 1 or 0 for whether each is real:
    where there are fewer, the rest are fillers.
    """
    total = int(boxes.shape[0])
    x0, y0, x1, y1 = (boxes[:, i : i + 1] for i in range(4))

    def row(column: Tensor) -> Tensor:
        return column.reshape(1, total)

    def shared(low: Tensor, high: Tensor) -> Tensor:
        return (torch.minimum(high, row(high)) - torch.maximum(low, row(low))).relu()

    # IoU > t is the same as intersection > t / (1 + t) × the sum of the areas.
    share = (x1 - x0) * (y1 - y0) * (threshold / (1 + threshold))
    overlaps = (shared(x0, x1) * shared(y0, y1) > share + row(share)).float()
    order = torch.arange(total, dtype=torch.float32)
    stronger = (order[:, None] < order[None]).float()
    beats = overlaps * (groups.reshape(total, 1) == row(groups)).float() * stronger
    kept = valid = row(valid)
    for _ in range(_NMS_ROUNDS):
        # OpenVINO turns a subtraction into a pass over the matrix, and a sum would be a Gemm,
        # which is given half precision.
        kept = valid * (kept @ beats < 0.5).float()
    # Survivors rank first, in their own order, with no ties for a runtime to break its own way.
    rank, indices = torch.topk(kept.reshape(total) * total - order, count)
    return indices, (rank > 0).float()
