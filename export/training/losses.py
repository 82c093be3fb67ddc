"""What training minimises: the dense head's losses and Mask R-CNN's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.image_list import ImageList

from calibration_tool.labels import IGNORE
from export.training.batches import Batch
from export.training.devices import Process
from export.training.network import has_dense_head
from export.training.scout import has_scout, scout_loss

_CLASS_WEIGHT = 0.1
_VERDICT_WEIGHT = 0.25
_FALSE_ALARM_WEIGHT = 0.05  # with no sound frame, and so no verdict to learn
_INSTANCE_WEIGHT = 0.1  # beside a dense head; its few images make it the noisier gradient


def defect_loss(logits: Tensor, labels: Tensor, miss_weight: float = 1) -> Tensor:
    """Cross-entropy, Dice over the batch, and Dice by image, so that small defects count too."""
    logits = functional.interpolate(logits, labels.shape[1:], mode="bilinear")[:, 0]
    known = (labels != IGNORE).float()
    truth = _defects(labels)
    entropy = functional.binary_cross_entropy_with_logits(
        logits, truth, known + (miss_weight - 1) * truth, reduction="sum"
    ) / known.sum().clamp(min=1)
    scores = logits.sigmoid() * known
    shared, area = (scores * truth).sum((1, 2)), truth.sum((1, 2))
    total = scores.sum((1, 2)) + area
    pooled = 1 - (2 * shared.sum() + 1) / (total.sum() + 1)
    by_image = _mean_where(1 - (2 * shared + 1) / (total + 1), area > 0)
    return entropy + (pooled + by_image) / 2


def false_alarm_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The worst pixel of each defect-free crop: it is all that a false reject takes."""
    known = _resize_labels(labels, logits.shape[2:]) == 0
    peaks = logits[:, 0].masked_fill(~known, -1e4).amax((1, 2))
    return _mean_where(functional.softplus(peaks), _defects(labels).sum((1, 2)) == 0)


def escape_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The best pixel of each crop's defects, and their mean, so a speck counts as a patch does."""
    cells = functional.adaptive_avg_pool2d(_defects(labels), (logits.shape[2], logits.shape[3]))
    area = cells.sum((1, 2))
    best = logits[:, 0].masked_fill(cells == 0, -1e4).amax((1, 2))
    missed = (functional.softplus(-logits[:, 0]) * cells).sum((1, 2)) / area.clamp(min=1e-6)
    return _mean_where(functional.softplus(-best) + missed, area > 0)


def _defects(labels: Tensor) -> Tensor:
    return ((labels != 0) & (labels != IGNORE)).float()


def _mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on defect pixels alone: whether there is a defect is not this head's job."""
    cells = _resize_labels(labels, logits.shape[2:]).long()
    classes = torch.where((cells == 0) | (cells == IGNORE), -1, cells - 1)
    total = functional.cross_entropy(logits, classes, ignore_index=-1, reduction="sum")
    return total / (classes >= 0).sum().clamp(min=1)


def _resize_labels(labels: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.interpolate(labels[:, None], shape, mode="nearest-exact")[:, 0]


class Objective(nn.Module):
    """One batch's loss. Convolutions run under autocast; boxes and losses stay in fp32."""

    def __init__(self, network: MaskRCNN, process: Process) -> None:
        super().__init__()
        self.network = network
        self.process = process

    def maps(
        self, batch: Batch
    ) -> tuple[ImageList, dict[str, Tensor], Tensor | None, tuple[Tensor, Tensor] | None]:
        """The network's input, its pyramid, and any scout's and dense head's logits."""
        network = self.network
        images, _ = network.transform(list(batch.images))
        with self.process.autocast():
            pixels = images.tensors.to(memory_format=torch.channels_last)
            pyramid = network.backbone(pixels)
            hints = network.scout(pixels) if has_scout(network) else None
            dense = network.dense_head(list(pyramid.values())) if has_dense_head(network) else None
        return images, pyramid, hints, dense

    def forward(self, batch: Batch, instances: bool) -> Tensor:
        """`instances`: whether the instance heads learn too, beside a dense head."""
        images, pyramid, hints, dense = self.maps(batch)
        if dense is None:
            return self._instance_loss(batch, pyramid)
        (height, width), padded = images.image_sizes[0], images.tensors.shape
        labels = functional.pad(
            _resize_labels(batch.labels, (height, width)),
            (0, padded[3] - width, 0, padded[2] - height),
            value=IGNORE,
        )
        defects, classes = (logits.float() for logits in dense)
        loss = defect_loss(defects, labels, batch.miss_weight)
        false_alarms = false_alarm_loss(defects, labels)
        if batch.verdicts:
            loss = loss + _VERDICT_WEIGHT * (false_alarms + escape_loss(defects, labels))
        else:
            loss = loss + _FALSE_ALARM_WEIGHT * false_alarms
        loss = loss + _CLASS_WEIGHT * class_loss(classes, labels)
        if hints is not None:
            loss = loss + scout_loss(hints.float(), labels)
        if instances:
            loss = loss + _INSTANCE_WEIGHT * self._instance_loss(batch, pyramid)
        return loss

    def _instance_loss(self, batch: Batch, pyramid: dict[str, Tensor]) -> Tensor:
        network, count = self.network, len(batch.targets)
        images, targets = network.transform(list(batch.images[:count]), batch.targets)
        levels = {name: level[:count].float().contiguous() for name, level in pyramid.items()}
        proposals, rpn_losses = network.rpn(images, levels, targets)
        _, head_losses = network.roi_heads(levels, proposals, images.image_sizes, targets)
        return torch.stack([*rpn_losses.values(), *head_losses.values()]).sum()
