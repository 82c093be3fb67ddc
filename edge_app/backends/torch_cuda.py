"""torch on an NVIDIA GPU, for a workstation with no TensorRT."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

from edge_app.backends import Backend, Outputs, Runtime
from edge_app.backends.nvidia import LOADING, driver_installed, gpu_name
from edge_app.bundle import Graph, GraphName
from edge_app.errors import LineguardError

if TYPE_CHECKING:
    from edge_app.backends.torch_graph import TorchGraph

# Small tiles leave most of a GPU idle, so several run at once. Unlike a batch, that gives a tile
# the same scores however many others come with it.
_MOST_LANES = 4
_POOLED_STREAMS = 32  # torch deals these out in turn, whether or not they are in use
_open_lanes: "WeakSet[_Lane]" = WeakSet()


class TorchCuda(Backend):
    """Each tile is one CUDA graph launch: copy in, run the ONNX graph's operators, copy out."""

    name = "torch"
    rank = 20

    @classmethod
    def installed(cls) -> bool:
        torch = driver_installed() and find_spec("onnx") and find_spec("torch")
        return bool(torch and (Path(str(torch.origin)).parent / "lib/libtorch_cuda.so").exists())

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

        self._lanes: list[_Lane] = []
        try:
            with LOADING:
                _fix_numerics()
                operators = TorchGraph(graph.content, "cuda:0")
                for _ in range(min(graph.tiles, _MOST_LANES)):
                    self._lanes.append(_Lane(operators))
        except RuntimeError as error:
            self.close()
            raise LineguardError(
                f"torch could not load the graph on the GPU: {str(error).splitlines()[0]} Free "
                "some GPU memory, or export the bundle with smaller tiles."
            ) from error

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        count = min(len(tiles), len(self._lanes))
        results = []
        for index in range(len(tiles) + count):
            if index >= count:
                results.append(self._lanes[index % count].finish())
            if index < len(tiles):
                self._lanes[index % count].start(tiles[index])
        return results

    def close(self) -> None:
        import torch

        with LOADING:
            self._lanes.clear()
            torch.cuda.empty_cache()


class _Lane:
    """One capture of the graph, with a stream and pinned buffers of its own."""

    def __init__(self, graph: "TorchGraph") -> None:
        import torch

        self._graph = graph  # the capture reads its weights
        self.stream = _free_stream()
        self._replay = torch.cuda.CUDAGraph()
        frame = torch.zeros(graph.input_shape, dtype=torch.uint8, pin_memory=True)
        self.stream.wait_stream(torch.cuda.current_stream())  # for the weights
        with torch.cuda.stream(self.stream):
            # cuDNN and cuBLAS set themselves up on a stream's first run, which is not captured.
            outputs = {
                name: torch.empty(values.shape, dtype=values.dtype, pin_memory=True)
                for name, values in graph(frame.cuda()).items()
            }
            self.stream.synchronize()
            self._replay.capture_begin(capture_error_mode="thread_local")
            try:
                for name, values in graph(frame.cuda(non_blocking=True)).items():
                    outputs[name].copy_(values, non_blocking=True)
            finally:
                self._replay.capture_end()
        _open_lanes.add(self)
        self._frame = frame.numpy()
        self._outputs = {name: values.numpy() for name, values in outputs.items()}

    def start(self, tile: np.ndarray) -> None:
        import torch

        self.stream.synchronize()  # a frame that failed midway may have left a tile running
        self._frame[...] = tile
        with torch.cuda.stream(self.stream):
            self._replay.replay()

    def finish(self) -> Outputs:
        self.stream.synchronize()
        return {name: values.copy() for name, values in self._outputs.items()}


def _free_stream() -> Any:
    """A stream that no lane has: a replay on a stream that is being captured would never run."""
    import torch

    for priority in (0, -1):
        for _ in range(_POOLED_STREAMS):
            stream = torch.cuda.Stream(priority=priority)
            if all(stream != lane.stream for lane in _open_lanes):
                return stream
    raise LineguardError(
        "The torch backend has no CUDA stream left: it is sure to hold only "
        f"{2 * _POOLED_STREAMS // _MOST_LANES} bundles at once. Use the tensorrt backend."
    )


def _fix_numerics() -> None:
    """λ̂ is bound to the scores, so kernels are chosen by rule and never by a timing."""
    import torch

    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
