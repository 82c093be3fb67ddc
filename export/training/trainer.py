"""The state of a run, its one step, and the file from which it resumes."""

import copy
import io
import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torchvision.models.detection import MaskRCNN

from edge_app.system.documents import write_atomically
from edge_app.system.errors import LineguardError
from export.training.batches import Batch, Batches
from export.training.devices import Process
from export.training.false_alarms import Spot
from export.training.losses import Objective
from export.training.network import Pyramid, has_dense_head
from export.training.optimizers import build_optimizers
from export.training.recipe import Recipe
from export.training.scout import has_scout
from export.training.state_dicts import unpickle

_AVERAGE_OVER = 1 / 3  # of the steps so far
_AVERAGE_OVER_ANNEALED = 250  # steps at most, where milestones bring the weights to rest
_SETTLING_BATCHES = 100  # or one for each ten steps, if that is fewer
_MOST_GRADIENT = 10.0
_INSTANCES_EVERY = 4  # steps, beside our own dense head: they would take a quarter of the time
_RESUME_FORMAT = 4


class Trainer:
    """`averaged` is the result: a moving average of the weights, in eval mode.

    With `frozen`, only the dense head and any scout learn, and all else keeps its exact values.
    """

    def __init__(self, network: MaskRCNN, recipe: Recipe, process: Process, frozen: bool) -> None:
        self.network = network.to(process.device, memory_format=torch.channels_last)
        self.averaged = copy.deepcopy(network).eval()
        self._process = process
        self._frozen = frozen
        self._instances_every = _INSTANCES_EVERY if isinstance(network.backbone, Pyramid) else 1
        self._longest_span = _AVERAGE_OVER_ANNEALED if recipe.milestones else math.inf
        self.steps = 0
        self.seconds = 0.0
        self.mined: list[list[Spot]] = []  # in each round so far
        _set_modes(network, frozen)
        if process.device.type == "cpu":
            _avoid_slow_kernels(network)
        self.optimizers = build_optimizers(network, recipe, process.precision)
        self._rates = [group["lr"] for group in self._groups()]
        self.scaler = torch.amp.GradScaler(enabled=process.precision == torch.float16)
        self._objective: nn.Module = Objective(network, process)
        if distributed.is_initialized():
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=True)
        self._averages, self._weights = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.averaged, network)
        )

    def step(self, batch: Batch, rate_factor: float) -> float:
        """Learn from one batch, and give its loss."""
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * rate_factor
        loss = self._objective(batch, not self._frozen and self.steps % self._instances_every == 0)
        if not loss.isfinite():
            raise LineguardError(
                f"Training diverged at step {self.steps + 1}. Lower learning_rate in a --recipe."
            )
        self.network.zero_grad()
        self.scaler.scale(loss).backward()
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), _MOST_GRADIENT, foreach=True)
        if norm.isfinite():  # the scaler would skip only the optimiser that overflowed
            for optimizer in self.optimizers:
                self.scaler.step(optimizer)
        self.scaler.update()
        self.steps += 1
        span = min(1 + self.steps * _AVERAGE_OVER, self._longest_span)
        torch._foreach_lerp_(self._averages, self._weights, 1 / span)
        return loss.item()

    @torch.no_grad()
    def settle(self, batches: Batches) -> None:
        """Measure the average's own normalisation, which is not the average of the others'."""
        norms = [
            averaged
            for averaged, layer in zip(self.averaged.modules(), self.network.modules(), strict=True)
            if isinstance(layer, nn.BatchNorm2d) and layer.training
        ]
        objective = Objective(self.averaged, self._process)
        for count in range(min(self.steps // 10 + 1, _SETTLING_BATCHES) if norms else 0):
            for norm in norms:
                norm.train().momentum = 1 / (count + 1)
            objective.maps(batches[self.steps + count].to(self._process.device))
        self.averaged.eval()

    def freeze_first_stage(self) -> None:
        """It holds a hundredth of the weights, and takes half of each step's time to train."""
        if isinstance(self.network.backbone, Pyramid):
            self.network.backbone.stages[0].eval().requires_grad_(False)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def _parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "averaged": self.averaged, "scaler": self.scaler}
        return parts | {type(optimizer).__name__: optimizer for optimizer in self.optimizers}

    def save(self, path: Path, run: str) -> None:
        """`run` identifies the data and settings, which must be the same on resuming."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        counts = {
            "format": _RESUME_FORMAT,
            "run": run,
            "steps": self.steps,
            "seconds": self.seconds,
            "mined": self.mined,
        }
        content = io.BytesIO()
        torch.save(state | counts, content)
        write_atomically(path, content.getvalue())

    def restore(self, path: Path, run: str) -> None:
        state = unpickle(path)
        if not isinstance(state, dict) or state.get("format") != _RESUME_FORMAT:
            raise LineguardError(f"{path} is not from this lineguard. Remove it to start again.")
        if state["run"] != run:
            raise LineguardError(
                f"{path} is from a run with other images or settings. Repeat that run's command, "
                "or remove the file to start again."
            )
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.steps, self.seconds, self.mined = (state[key] for key in ("steps", "seconds", "mined"))


def _set_modes(network: MaskRCNN, frozen: bool) -> None:
    network.train(not frozen)
    network.transform.eval()  # or torchvision's would pick a new size at each call
    if frozen:
        network.requires_grad_(False)
    elif not isinstance(network.backbone, Pyramid):
        # A brought network's batches are too small to estimate statistics from.
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
    if has_dense_head(network):
        network.dense_head.train().requires_grad_(True)
    if has_scout(network):
        network.scout.train().requires_grad_(True)


def _avoid_slow_kernels(network: MaskRCNN) -> None:
    """oneDNN's gradients of strided and 5×5 depthwise layers are far slower in bf16."""

    def in_fp32(layer: nn.Conv2d, maps: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):
            return nn.Conv2d.forward(layer, maps.float()).to(maps.dtype)

    for layer in network.modules():
        depthwise = isinstance(layer, nn.Conv2d) and layer.groups > 1
        if depthwise and (layer.stride != (1, 1) or layer.kernel_size != (3, 3)):
            layer.forward = partial(in_fp32, layer)
