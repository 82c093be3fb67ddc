"""torch on an NVIDIA GPU, for a workstation with no TensorRT."""

import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from edge_app.backends import Runtime
from edge_app.backends.gpu import GpuBackend, Lane
from edge_app.backends.nvidia import LOADING, NO_DRIVER, driver_installed, gpu_name
from edge_app.model.bundle import Graph, GraphName
from edge_app.system.errors import LineguardError

# Enough to fill a large GPU; more would only take memory. Stored thresholds rest on the batches
# that it gives, so another value needs another `version` in `runtime`.
_BATCH_PIXELS = 1 << 21
_DEVICE = "cuda:0"
_POOLED_STREAMS = 32  # torch deals these out in turn, whether or not they are in use
_open: "WeakSet[TorchCuda]" = WeakSet()


class TorchCuda(GpuBackend):
    """A batch of tiles is one CUDA graph launch of the ONNX graph."""

    name = "torch"
    rank = 20

    @classmethod
    def installed(cls) -> bool:
        torch = driver_installed() and find_spec("onnx") and find_spec("torch")
        return bool(torch and (Path(str(torch.origin)).parent / "lib/libtorch_cuda.so").exists())

    @classmethod
    def lack(cls) -> str:
        return super().lack() if driver_installed() else NO_DRIVER

    @classmethod
    def precisions(cls) -> Mapping[str, GraphName]:
        return {"fp16": "fp16", "fp32": "fp32"}

    @classmethod
    def runtime(cls, precision: str) -> Runtime:
        try:
            import torch

            gpu = torch.cuda.get_device_properties(0)
        except (ImportError, OSError, RuntimeError, AssertionError) as error:
            raise LineguardError(
                f"torch finds no working GPU: {error}. Check the driver with `nvidia-smi`, and "
                "that torch was built for its CUDA version; or choose another --backend."
            ) from error
        return Runtime(
            backend=cls.name,
            version=f"{torch.__version__} (cuDNN {torch.backends.cudnn.version()})",
            precision=precision,
            device=gpu_name(gpu.name, (gpu.major, gpu.minor), gpu.multi_processor_count),
        )

    def __init__(self, graph: Graph, precision: str) -> None:
        from edge_app.backends.torch_graph import TorchGraph

        try:
            with LOADING:
                self._graph = TorchGraph(graph.content, _DEVICE)
                self._stream = _free_stream()
                self._capture(_batch_size(graph.tiles, self._graph.input_shape))
                _open.add(self)
        except RuntimeError as error:
            raise LineguardError(
                f"torch could not load the graph on the GPU: {str(error).splitlines()[0]} Free "
                "some GPU memory, or export the bundle with smaller tiles."
            ) from error

    def close(self) -> None:
        import torch

        with LOADING:
            super().close()
            _open.discard(self)
            vars(self).clear()  # the weights, the capture and the buffers
            torch.cuda.empty_cache()

    def _capture(self, batch_size: int) -> None:
        import torch

        network = torch.vmap(self._graph)
        self._replay = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())  # for the weights
        with torch.cuda.stream(self._stream):
            self._tiles = self._on_device((batch_size, *self._graph.input_shape), np.dtype("uint8"))
            # cuDNN and cuBLAS set themselves up on a stream's first run, which is not captured.
            tensors = {"frame": self._tiles, **network(self._tiles)}
            rows = {name: values[0].cpu().numpy() for name, values in tensors.items()}
            self._allocate(batch_size, {name: (row.shape, row.dtype) for name, row in rows.items()})
            self._stream.synchronize()
            self._replay.capture_begin(capture_error_mode="thread_local")
            try:
                self._results = network(self._tiles)  # which each replay writes over
            finally:
                self._replay.capture_end()

    def _pinned(self, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
        import torch

        return torch.zeros(shape, dtype=getattr(torch, kind.name), pin_memory=True).numpy()

    def _on_device(self, shape: tuple[int, ...], kind: np.dtype) -> Any:
        import torch

        return torch.zeros(shape, dtype=getattr(torch, kind.name), device=_DEVICE)

    def _event(self) -> Any:
        import torch

        return torch.cuda.Event()

    def _enqueue(self, lane: Lane, count: int, shelf: Mapping[str, Any]) -> None:
        import torch

        with torch.cuda.stream(self._stream):
            self._tiles[:count].copy_(torch.from_numpy(lane.tiles[:count]), non_blocking=True)
            self._replay.replay()
            for name, kept in shelf.items():
                kept.copy_(self._results[name], non_blocking=True)
            for name, pinned in lane.outputs.items():
                torch.from_numpy(pinned).copy_(self._results[name], non_blocking=True)
            lane.event.record(self._stream)

    def _fetch(self, shelf: Mapping[str, Any], name: str, row: int) -> np.ndarray:
        return shelf[name][row].to("cpu", copy=True).numpy()


def _batch_size(tiles: int, tile_shape: Sequence[int]) -> int:
    """The bundle fixes it, since kernels, and so scores, change with the size of the batch."""
    most = max(_BATCH_PIXELS // math.prod(tile_shape[:3]), 1)
    return math.ceil(tiles / math.ceil(tiles / most))


def _free_stream() -> Any:
    """One that no open backend has: a replay on a stream that is being captured would never run."""
    import torch

    for priority in (0, -1):
        for _ in range(_POOLED_STREAMS):
            stream = torch.cuda.Stream(priority=priority)
            if all(stream != backend._stream for backend in _open):
                return stream
    raise LineguardError(
        f"The torch backend holds at most {2 * _POOLED_STREAMS} bundles at once. Close some."
    )
