"""Mask R-CNN's inference with fixed shapes and no control flow, over the trained modules."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import MaskRCNN
from torchvision.ops import MultiScaleRoIAlign

from edge_app.model.bundle import MAX_TOP_K, Budgets
from export import boxes as box_maths
from export.resampling import paste, resize_pixels, roi_align
from export.spreading import Spreading, spread
from export.training.framing import network_input

ScoreMapKind = Literal["instance", "dense", "fused"]
HEAD_OUTPUT = "lineguard::HeadOutput"

# The table's rows cost the same full or empty, so weak detections fill them. They change no score
# above torchvision's own cut of 0.05, and win back the FNR floor that the budgets would cost.
_LEAST_SCORE = 0.01


def enlarge(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize (N, C, H, W) maps bilinearly to (width, height)."""
    if (int(maps.shape[3]), int(maps.shape[2])) == size:
        return maps
    return functional.interpolate(maps, size[::-1], mode="bilinear", align_corners=False)


def head_output(values: Tensor) -> Tensor:
    """Mark a head's output: reduced precision ends here, and a NaN here withholds the scores.

    `export.tracing` turns the mark into the Cast that `export.precision` stops at.
    """
    if not torch.onnx.is_in_onnx_export():
        return values
    return torch.onnx.ops.symbolic(
        HEAD_OUTPUT, [values], dtype=values.dtype, shape=values.shape, version=1
    )


class FixedGraph(nn.Module):
    """uint8 tile in; the outputs that `edge_app.model.bundle.Graph` describes out."""

    anchors: Tensor

    def __init__(
        self,
        network: MaskRCNN,
        size: tuple[int, int],
        kind: ScoreMapKind,
        budgets: Budgets | None,
        spreading: Spreading | None = None,
    ) -> None:
        super().__init__()
        self.network = network.eval()
        self.size = size
        self.kind = kind
        self.budgets = budgets
        self.spreading = spreading if kind == "dense" else None  # it was chosen for that map
        self.least_score = min(network.roi_heads.score_thresh, _LEAST_SCORE)
        self.lift = 0.0  # added to the dense logits, only by export's check of a faint map
        images = network_input(network, size)
        self.resized = int(images.image_sizes[0][1]), int(images.image_sizes[0][0])
        self.padded = int(images.tensors.shape[3]), int(images.tensors.shape[2])
        if budgets:
            with torch.no_grad():
                levels = list(network.backbone(images.tensors).values())
            anchors = network.rpn.anchor_generator(images, levels)[0]
            per_cell = network.rpn.anchor_generator.num_anchors_per_location()
            counts = [n * level[0, 0].numel() for n, level in zip(per_cell, levels, strict=True)]
            level = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
            self.register_buffer("anchors", torch.cat([anchors, level[:, None].float()], 1))

    @property
    def output_names(self) -> list[str]:
        names = ["scores"] if self.kind == "instance" else ["scores", "classes"]
        return [*names, "detections", "budget_full"] if self.budgets else names

    def forward(self, frame: Tensor) -> tuple[Tensor, ...]:
        pyramid = self.network.backbone(self._normalise(frame))
        if self.budgets is None:
            scores, classes = self._dense(pyramid)
            return scores[0], classes
        scores, detections, full = self._instances(pyramid, self.budgets)
        if self.kind == "instance":
            return scores, detections, full
        dense, classes = self._dense(pyramid)
        return (scores + enlarge(dense, self.size)[0]) * 0.5, classes, detections, full

    def _normalise(self, frame: Tensor) -> Tensor:
        mean, deviation = (
            torch.tensor(values, dtype=torch.float32).reshape(1, -1, 1, 1)
            for values in (self.network.transform.image_mean, self.network.transform.image_std)
        )
        # TensorRT cannot transpose uint8, so the cast comes first.
        image = frame.float()
        if self.resized != self.size:
            image = resize_pixels(image, self.resized)
        width, height = self.resized
        grey = mean.numel() == 1
        image = image.reshape(1, 1, height, width) if grey else image.permute(0, 3, 1, 2)
        image = image * (1 / (255 * deviation)) - mean / deviation
        right, bottom = (p - r for p, r in zip(self.padded, self.resized, strict=True))
        return functional.pad(image, (0, right, 0, bottom)) if right or bottom else image

    def _dense(self, pyramid: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        scores, classes = self._dense_heads(pyramid)
        return self._fit(scores), self._unpad(classes)

    def _dense_heads(self, pyramid: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        logits, classes = map(head_output, self.network.dense_head(list(pyramid.values())))
        return (logits + self.lift if self.lift else logits).sigmoid(), classes

    def _fit(self, scores: Tensor) -> Tensor:
        """From a dense map that covers the padded input to one that covers the tile."""
        # The station enlarges the map itself, where its cells lie squarely on the tile's pixels.
        whole_cells = all(cells.is_integer() for cells in self._unpadded_cells(scores))
        if whole_cells and self.resized == self.size:
            scores = self._unpad(scores)
        else:
            scores = enlarge(self._unpad(enlarge(scores, self.padded)), self.size)
        if self.spreading:  # only now, since the padding's scores are untrained
            scores = spread(scores, self.spreading, self.size[0])
        return scores

    def _unpadded_cells(self, maps: Tensor) -> list[float]:
        """How many rows and columns of a map lie on the image, and not on its padding."""
        return [int(maps.shape[2 + i]) * self.resized[1 - i] / self.padded[1 - i] for i in (0, 1)]

    def _unpad(self, maps: Tensor) -> Tensor:
        rows, columns = (max(round(cells), 1) for cells in self._unpadded_cells(maps))
        return maps if self.resized == self.padded else maps[:, :, :rows, :columns]

    def _instances(
        self, pyramid: dict[str, Tensor], budgets: Budgets
    ) -> tuple[Tensor, Tensor, Tensor]:
        heads = self.network.roi_heads
        proposals, real, crowded = self._propose(list(pyramid.values()), budgets)

        def pooled(pool: MultiScaleRoIAlign, boxes: Tensor) -> Tensor:
            levels = [level for name, level in pyramid.items() if name in pool.featmap_names]
            return roi_align(pool, levels, boxes, self.resized[1])

        logits, deltas = heads.box_predictor(heads.box_head(pooled(heads.box_roi_pool, proposals)))
        logits, deltas = head_output(logits), head_output(deltas)
        boxes, scores, labels = self._detect(proposals, real, logits, deltas, budgets.detections)

        masks = head_output(
            heads.mask_predictor(heads.mask_head(pooled(heads.mask_roi_pool, boxes)))
        )
        count, classes, side, _ = map(int, masks.shape)
        own = (torch.arange(count, dtype=torch.float32) * classes + labels).to(torch.int32)
        chosen = masks.reshape(-1, side, side).index_select(0, own).sigmoid()
        ratios = torch.tensor(self.size * 2, dtype=torch.float32) / torch.tensor(self.resized * 2)
        boxes = boxes * ratios
        score_map = paste(chosen * scores.reshape(-1, 1, 1), boxes, self.size).amax(0, keepdim=True)
        table = torch.cat([boxes, scores[:, None], labels[:, None]], 1)
        full = torch.maximum((scores[count - 1 :] > heads.score_thresh).float(), crowded)
        return score_map, table, full

    def _propose(self, levels: list[Tensor], budgets: Budgets) -> tuple[Tensor, Tensor, Tensor]:
        rpn = self.network.rpn
        objectness, deltas = (
            head_output(torch.cat([level.permute(0, 2, 3, 1).reshape(-1, width) for level in maps]))
            for maps, width in zip(rpn.head(levels), (1, 4), strict=True)
        )
        candidates = min(budgets.candidates, int(self.anchors.shape[0]))
        logits, top = torch.topk(objectness.reshape(-1), candidates)
        anchors = self.anchors.index_select(0, top)
        boxes = box_maths.decode(
            rpn.box_coder, deltas.index_select(0, top), anchors[:, :4], self.resized
        )
        valid = box_maths.large_enough(boxes, rpn.min_size)
        if rpn.score_thresh > 0:
            valid = valid * (logits.sigmoid() >= rpn.score_thresh).float()
        count = min(budgets.proposals, candidates)
        kept, real = box_maths.suppress(boxes, anchors[:, 4], valid, rpn.nms_thresh, count)
        # A budget counts as full when the last box within it is still more likely real than not.
        last_proposal = logits.index_select(0, kept[count - 1 :]) * real[count - 1 :]
        crowded = (torch.maximum(logits[candidates - 1 :], last_proposal) > 0).float()
        return boxes.index_select(0, kept), real, crowded

    def _detect(
        self, proposals: Tensor, real: Tensor, logits: Tensor, deltas: Tensor, budget: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        heads = self.network.roi_heads
        count, classes = int(logits.shape[0]), int(logits.shape[1]) - 1
        scores = (logits.softmax(1)[:, 1:] * real[:, None]).reshape(-1)
        considered = min(count * classes, 2 * count, MAX_TOP_K)
        scores, top = torch.topk(scores, considered)
        labels = torch.tensor([*range(1, classes + 1)] * count, dtype=torch.float32)
        labels = labels.index_select(0, top)
        owners = torch.tensor([row for row in range(count) for _ in range(classes)])
        boxes = box_maths.decode(
            heads.box_coder,
            deltas[:, 4:].reshape(-1, 4).index_select(0, top),
            proposals.index_select(0, owners.index_select(0, top)),
            self.resized,
        )
        valid = (scores > self.least_score).float() * box_maths.large_enough(boxes, 1e-2)
        kept, real = box_maths.suppress(
            boxes, labels, valid, heads.nms_thresh, min(budget, considered)
        )
        return (
            boxes.index_select(0, kept),
            scores.index_select(0, kept) * real,
            labels.index_select(0, kept),
        )
