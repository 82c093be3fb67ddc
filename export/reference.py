"""What the source model itself says, for export to compare with."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection import MaskRCNN

from export.graph import FixedGraph, enlarge
from export.spreading import spread
from export.two_stage import TwoStageGraph


@torch.no_grad()
def source_scores(
    source: MaskRCNN, graph: FixedGraph, tiles: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Score maps from the source model's own forward pass, under the graph's budgets."""
    if isinstance(graph, TwoStageGraph):  # the source model has no such pass of its own
        return [graph(torch.from_numpy(tile))[0][0].numpy() for tile in tiles]
    network = _with_budgets(source, graph)
    maps = []
    for tile in tiles:
        image = _image(tile)
        parts = []
        if graph.kind != "dense":
            found = network([image])[0]
            weighted = found["masks"][:, 0] * found["scores"][:, None, None]
            parts.append(torch.cat([weighted, torch.zeros_like(image[:1])]).amax(0))
        if graph.kind != "instance":
            dense = (dense_logits(network, tile) + graph.lift).sigmoid()
            stride = graph.padded[0] // dense.shape[3]
            if graph.resized != graph.size or any(side % stride for side in graph.size):
                dense, stride = enlarge(dense, graph.padded), 1
            dense = dense[:, :, : graph.resized[1] // stride, : graph.resized[0] // stride]
            if graph.spreading:
                dense = enlarge(dense, graph.size) if stride == 1 else dense
                dense = spread(dense, graph.spreading, graph.size[0])
            parts.append(enlarge(dense, graph.size)[0, 0])
        maps.append(torch.stack(parts).mean(0).numpy())
    return maps


@torch.no_grad()
def dense_logits(network: MaskRCNN, tile: np.ndarray) -> Tensor:
    pyramid = network.backbone(network.transform([_image(tile)])[0].tensors)
    return network.dense_head(list(pyramid.values()))[0]


def _image(tile: np.ndarray) -> Tensor:
    return torch.from_numpy(tile[0]).permute(2, 0, 1) / 255


def _with_budgets(source: MaskRCNN, graph: FixedGraph) -> MaskRCNN:
    network, budgets = copy.deepcopy(source), graph.budgets
    if budgets:

        def keep_candidates(
            _: object, __: object, outputs: tuple[list[Tensor], list[Tensor]]
        ) -> None:
            logits = torch.cat([level.flatten() for level in outputs[0]])
            lowest = logits.topk(min(budgets.candidates, len(logits))).values[-1]
            for level in outputs[0]:
                level[level < lowest] = -torch.inf

        network.rpn.head.register_forward_hook(keep_candidates)
        network.rpn.score_thresh = max(network.rpn.score_thresh, 1e-30)
        network.rpn._pre_nms_top_n["testing"] = budgets.candidates
        network.rpn._post_nms_top_n["testing"] = budgets.proposals
        network.roi_heads.score_thresh = graph.least_score
        network.roi_heads.detections_per_img = budgets.detections
    return network
