"""Where training runs: the CPU or a GPU, alone or as one of torchrun's processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from edge_app.system.errors import LineguardError


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the first process prints, validates and writes."""
        return self.rank == 0

    @property
    def precision(self) -> torch.dtype:
        """The narrowest type that the hardware has instructions for."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return torch.bfloat16 if native else torch.float16
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision, enabled=mixed)

    @property
    def loaders(self) -> int:
        """Processes that make batches. On the CPU they would only take cores from the network."""
        if self.device.type == "cpu":
            return 0
        return min((os.cpu_count() or 1) // self.count, 4)

    def agree(self, value: float) -> float:
        """The first process's value, so that all follow one clock and stop at the same step."""
        if self.count == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def join(kind: str | None) -> Iterator[Process]:
    """`kind` is "cpu" or "cuda". By default, a GPU if torch finds one."""
    device = torch.device(kind or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0))
        if index >= torch.cuda.device_count():
            raise LineguardError(
                f"torch finds {torch.cuda.device_count()} GPUs, and this run needs {index + 1}. "
                "Check the driver with nvidia-smi, or pass --device cpu."
            )
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield Process(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
