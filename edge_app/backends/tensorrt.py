"""TensorRT 10.3 and later, on Jetson and desktop GPUs. It only loads engines."""

import hashlib
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from edge_app.backends import Runtime
from edge_app.backends.gpu import GpuBackend, Lane, count_bytes
from edge_app.backends.nvidia import LOADING, NO_DRIVER, driver_installed, gpu_name
from edge_app.model.bundle import Graph, GraphName
from edge_app.system.cache import cache_folder
from edge_app.system.documents import write_atomically
from edge_app.system.errors import LineguardError

_OLDEST = (10, 3)
_MOST_TILES = 128  # in one launch
_log = logging.getLogger(__name__)


class StaleEngine(LineguardError):
    """No engine for this graph loads here. Building it again is the cure."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"The TensorRT engine {path} is missing, damaged or out of date. Run "
            "`lineguard commission BUNDLE` on this device, with the same user and LINEGUARD_CACHE."
        )


def cache_path(runtime: Runtime, name: str) -> Path:
    """A file that is valid for one TensorRT version and one GPU model."""
    folder = re.sub(r"[^\w.]+", "-", f"{runtime.version} {runtime.device}").strip("-")
    return cache_folder("engines") / folder / name


def engine_path(graph: Graph, runtime: Runtime) -> Path:
    return cache_path(runtime, f"{graph.sha256}.engine")


def write_checked(path: Path, content: bytes) -> None:
    """Put a checksum first: an engine with damaged weights might load, and score wrongly."""
    write_atomically(path, hashlib.sha256(content).digest() + content)


def read_checked(path: Path) -> bytes:
    """What `write_checked` wrote, or nothing where the file is missing or damaged."""
    stored = path.read_bytes() if path.is_file() else b""
    checksum, content = stored[:32], stored[32:]
    return content if hashlib.sha256(content).digest() == checksum else b""


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, so that one must live on."""
    return trt.Logger(trt.Logger.ERROR)


class TensorRT(GpuBackend):
    """A frame is one CUDA graph launch, which runs the engine on each tile in turn.

    The engine takes one tile, so no score depends on how many there are.
    """

    name = "tensorrt"
    rank = 10

    @classmethod
    def installed(cls) -> bool:
        return driver_installed() and find_spec("tensorrt") is not None

    @classmethod
    def lack(cls) -> str:
        if not driver_installed():
            return NO_DRIVER
        return (
            f"The Python in {sys.prefix} cannot see TensorRT, which is NVIDIA's and no part of "
            "lineguard's extras. For a service, install NVIDIA's python3-libnvinfer and run "
            "systemd/install.sh again with tensorrt among its --extras. In a venv of your own on a "
            "desktop, `pip install tensorrt`; on a Jetson, make it with --system-site-packages."
        )

    @classmethod
    def precisions(cls) -> Mapping[str, GraphName]:
        return {"fp16": "fp16", "fp32": "fp32"}

    @classmethod
    def runtime(cls, precision: str) -> Runtime:
        try:
            import cuda.bindings.driver  # noqa: F401
            import pycuda.driver as pycuda
            import tensorrt as trt
        except ImportError as error:
            raise LineguardError(
                f"The tensorrt backend cannot load: {error}. It needs TensorRT and the "
                "[tensorrt] extra. Mend that, or choose another --backend."
            ) from error
        if tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST:
            raise LineguardError(
                f"TensorRT {trt.__version__} is too old. Install 10.3 or later (JetPack 6.1 on a "
                "Jetson), or choose another --backend."
            )
        try:
            pycuda.init()
            gpu = pycuda.Device(0)
        except pycuda.Error as error:
            raise LineguardError(
                f"CUDA finds no working GPU: {error}. Check the driver with `nvidia-smi`, and "
                "that this user may open the GPU (on a Jetson, the video and render groups)."
            ) from error
        device = gpu_name(gpu.name(), gpu.compute_capability(), gpu.multiprocessor_count)
        return Runtime(
            backend=cls.name, version=trt.__version__, precision=precision, device=device
        )

    def __init__(self, graph: Graph, precision: str) -> None:
        path = engine_path(graph, self.runtime(precision))
        plan = read_checked(path)
        if not plan:
            raise StaleEngine(path)

        import pycuda.driver as pycuda
        from cuda.bindings import driver

        self._pycuda, self._driver = pycuda, driver
        self._bound: dict[str, Any] = {}  # the engine's own input and outputs
        self._staged: dict[str, Any] = {}  # the same, with a row for each tile of a launch
        self._replays: dict[int, Any] = {}  # by rising count of tiles
        self._runtime: Any = None
        self._engine: Any = None
        self._execution: Any = None
        self._stream: Any = None
        self._context = pycuda.Device(0).retain_primary_context()
        try:
            with LOADING, self._current():
                batch = min(graph.tiles, _MOST_TILES)
                self._load(plan, path, batch)
                self._capture_all(batch)
        except (pycuda.Error, RuntimeError) as error:
            self.close()
            raise LineguardError(
                f"TensorRT could not start the engine: {error}. Free some GPU memory, or export "
                "the bundle with smaller tiles."
            ) from error
        except StaleEngine:
            self.close()
            raise

    def close(self) -> None:
        if self._context is None:
            return
        with LOADING, self._current():
            super().close()
            for replay in self._replays.values():
                self._driver.cuGraphExecDestroy(replay)
            # In this order: each object uses those after it.
            self._execution = self._engine = self._runtime = self._stream = None
            self._replays, self._bound, self._staged = {}, {}, {}
        self._context = None

    @contextmanager
    def _current(self) -> Iterator[None]:
        """pycuda aborts the process if a thread ends with a context pushed, so none is left so."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def _load(self, plan: bytes, path: Path, batch: int) -> None:
        import tensorrt as trt

        self._runtime = trt.Runtime(logger(trt))
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise StaleEngine(path)
        self._execution = self._engine.create_execution_context()
        if self._execution is None:
            raise RuntimeError("it got no execution context")
        self._stream = self._pycuda.Stream(int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        tensors = {
            name: (
                tuple(self._engine.get_tensor_shape(name)),
                np.dtype(trt.nptype(self._engine.get_tensor_dtype(name))),
            )
            for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        }
        self._sizes = {name: count_bytes(*tensor) for name, tensor in tensors.items()}
        for name, size in self._sizes.items():
            self._bound[name] = self._pycuda.mem_alloc(size)
            self._staged[name] = self._pycuda.mem_alloc(batch * size)
            if not self._execution.set_tensor_address(name, int(self._bound[name])):
                raise RuntimeError(f"it refused the buffer for '{name}'")
        self._allocate(batch, tensors)

    def _pinned(self, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray:
        return self._pycuda.pagelocked_zeros(shape, kind)

    def _on_device(self, shape: tuple[int, ...], kind: np.dtype) -> Any:
        return self._pycuda.mem_alloc(count_bytes(shape, kind))

    def _event(self) -> Any:
        return self._pycuda.Event(self._pycuda.event_flags.DISABLE_TIMING)

    def _enqueue(self, lane: Lane, count: int, shelf: Mapping[str, Any]) -> None:
        pycuda, stream, staged = self._pycuda, self._stream, self._staged
        with self._current():
            pycuda.memcpy_htod_async(staged["frame"], lane.tiles[:count], stream)
            if enough := [replay for most, replay in self._replays.items() if most >= count]:
                _checked(self._driver.cuGraphLaunch(enough[0], stream.handle))
            else:
                self._execute(count)
            for name, kept in shelf.items():
                pycuda.memcpy_dtod_async(kept, staged[name], count * self._sizes[name], stream)
            for name, pinned in lane.outputs.items():
                pycuda.memcpy_dtoh_async(pinned[:count], staged[name], stream)
            lane.event.record(stream)

    def _wait(self, lane: Lane) -> None:
        with self._current():
            lane.event.synchronize()

    def _fetch(self, shelf: Mapping[str, Any], name: str, row: int) -> np.ndarray:
        values = np.empty(*self._outputs[name])
        with self._current():
            self._pycuda.memcpy_dtoh(values, int(shelf[name]) + row * values.nbytes)
        return values

    def _execute(self, count: int) -> None:
        """Queue the engine on the first `count` staged tiles."""
        copy, stream, sizes = self._pycuda.memcpy_dtod_async, self._stream, self._sizes
        for row in range(count):
            staged = {name: int(self._staged[name]) + row * size for name, size in sizes.items()}
            copy(self._bound["frame"], staged["frame"], sizes["frame"], stream)
            if not self._execution.execute_async_v3(stream.handle):
                raise RuntimeError("the engine failed to run")
            for name in self._outputs:
                copy(staged[name], self._bound[name], sizes[name], stream)

    def _capture_all(self, batch: int) -> None:
        """For a whole frame, and for fewer tiles, as a two-stage bundle's crowded ones are."""
        # TensorRT finishes its set-up on the first run, which cannot be captured.
        self._pycuda.memcpy_htod_async(self._staged["frame"], self._lanes[0].tiles, self._stream)
        self._execute(1)
        self._stream.synchronize()
        for count in sorted({batch, *(1 << power for power in range(batch.bit_length()))}):
            replay = self._capture(count)
            if replay is None:
                _log.warning(
                    "This engine cannot be replayed as a CUDA graph: same scores, but slower."
                )
                return
            self._replays[count] = replay

    def _capture(self, count: int) -> Any:
        """Record `_execute` as a CUDA graph. pycuda cannot, so cuda-bindings gets its stream."""
        driver, stream = self._driver, self._stream.handle
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(driver.cuStreamBeginCapture(stream, mode))
        try:
            self._execute(count)
            recorded = True
        except (self._pycuda.Error, RuntimeError):
            recorded = False
        status, graph = driver.cuStreamEndCapture(stream)
        try:
            if recorded and not status:
                return _checked(driver.cuGraphInstantiate(graph, 0))[0]
        finally:
            if not status:
                driver.cuGraphDestroy(graph)
        return None


def _checked(returned: tuple[Any, ...]) -> tuple[Any, ...]:
    """cuda-bindings returns a status before its values, and never raises."""
    if returned[0]:
        raise RuntimeError(returned[0].name)
    return returned[1:]
