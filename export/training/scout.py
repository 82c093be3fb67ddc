"""The scout: a tiny network that says where in a large tile the model should look."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import MaskRCNN
from torchvision.ops import Conv2dNormActivation

from calibration_tool.labels import IGNORE

STRIDE = 16  # pixels to each of its logits
_PRIOR = -3.0
_MISS_WEIGHT = 4.0
_PEAK_WEIGHT = 0.25


def add_scout(network: MaskRCNN) -> None:
    """Plain convolutions, 16 or more wide, which every runtime has fast kernels for."""
    logits = nn.Conv2d(32, 1, 1)
    nn.init.constant_(logits.get_parameter("bias"), _PRIOR)
    network.scout = nn.Sequential(
        Conv2dNormActivation(len(network.transform.image_mean), 16, 6, stride=4, padding=1),
        Conv2dNormActivation(16, 24, stride=2),
        Conv2dNormActivation(24, 24),
        Conv2dNormActivation(24, 32, stride=2),
        Conv2dNormActivation(32, 32),
        Conv2dNormActivation(32, 32, dilation=2),
        logits,
    )


def has_scout(network: MaskRCNN) -> bool:
    return hasattr(network, "scout")


def scout_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy by cell, and on each crop's peak, since one cell is enough to call a window."""
    defect, known = (
        functional.max_pool2d(pixels[:, None].float(), STRIDE)
        for pixels in ((labels != 0) & (labels != IGNORE), labels != IGNORE)
    )
    entropy = functional.binary_cross_entropy_with_logits(
        logits, defect, known + (_MISS_WEIGHT - 1) * defect, reduction="sum"
    ) / known.sum().clamp(min=1)
    defective = defect.amax((1, 2, 3), keepdim=True)
    counted = torch.where(defective > 0, defect, known)
    peaks = logits.masked_fill(counted == 0, -1e4).amax((1, 2, 3), keepdim=True)
    return entropy + _PEAK_WEIGHT * functional.binary_cross_entropy_with_logits(peaks, defective)
