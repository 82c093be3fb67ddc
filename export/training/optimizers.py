"""Which optimiser moves which weights, and how fast."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from torchvision.models.detection import MaskRCNN

from export.training.network import Pyramid
from export.training.recipe import Recipe

_QUINTIC = 3.4445, -4.7750, 2.0315  # Muon's polynomial, which takes singular values towards 1
_ITERATIONS = 5
_ADAM_STEP = 0.2  # the root mean square of AdamW's steps, so that both take the same rates


class Muon(Optimizer):
    """Nesterov momentum with each kernel's step made orthogonal (Jordan et al. 2024).

    torch's takes no convolutions, and it and timm's work in bf16, which most CPUs must emulate.
    """

    def __init__(
        self, groups: Iterable[Any], momentum: float, weight_decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(groups, {"momentum": momentum, "weight_decay": weight_decay})
        self.precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
                if kernel not in self.state:
                    self.state[kernel]["mean"] = torch.zeros_like(kernel)
                mean = self.state[kernel]["mean"].lerp_(kernel.grad, 1 - group["momentum"])
                ahead = kernel.grad.lerp(mean, group["momentum"]).flatten(1)
                size = group["lr"] * _ADAM_STEP * math.sqrt(max(ahead.shape))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(orthogonal(ahead, self.precision).reshape(kernel.shape), alpha=size)


def orthogonal(matrix: Tensor, precision: torch.dtype) -> Tensor:
    """The same singular vectors with values near 1, by Newton–Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T, precision).T
    first, third, fifth = _QUINTIC
    matrix = (matrix / matrix.norm().clamp(min=1e-12)).to(precision).contiguous()
    for _ in range(_ITERATIONS):
        square = matrix @ matrix.T
        powers = square.addmm(square, square, beta=third, alpha=fifth)
        matrix = matrix.addmm(powers, matrix, beta=first)
    return matrix.float()


def build_optimizers(network: MaskRCNN, recipe: Recipe, precision: torch.dtype) -> list[Optimizer]:
    ours = isinstance(network.backbone, Pyramid)

    def rate(name: str) -> float:
        if ours:
            trained = name.startswith("backbone.stages.")
            return recipe.backbone_learning_rate if trained else recipe.learning_rate
        # With its normalisation frozen, a brought network stands only a far smaller rate.
        new = name.startswith("dense_head.")
        return recipe.learning_rate if new else recipe.backbone_learning_rate / 10

    def groups(named: dict[str, nn.Parameter]) -> list[dict[str, Any]]:
        by_rate = defaultdict(list)
        for name, parameter in named.items():
            by_rate[rate(name)].append(parameter)
        return [{"params": parameters, "lr": lr} for lr, parameters in by_rate.items()]

    learning = {name: p for name, p in network.named_parameters() if p.requires_grad}
    momentum, decay = recipe.momentum, recipe.weight_decay
    if recipe.optimizer == "sgd":
        return [SGD(groups(learning), momentum=momentum, weight_decay=decay)]
    # Muon is for inner layers that mix channels: not heads, depthwise layers or a grey stem.
    kernels = {
        name: parameter
        for name, parameter in learning.items()
        if recipe.optimizer == "muon" and ours and name.startswith(("backbone.", "scout."))
        if parameter.ndim == 4 and min(parameter.shape[:2]) > 1
    }
    others = {name: parameter for name, parameter in learning.items() if name not in kernels}
    adam = AdamW(groups(others), betas=(momentum, 0.999), weight_decay=decay, fused=True)
    return [adam, Muon(groups(kernels), momentum, decay, precision)] if kernels else [adam]
