"""TensorRT 10.3 and later, on Jetson and desktop GPUs. It only loads engines."""

import hashlib
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from edge_app.backends import Backend, Outputs, Runtime
from edge_app.backends.nvidia import LOADING, NO_DRIVER, driver_installed, gpu_name
from edge_app.model.bundle import Graph, GraphName
from edge_app.system.cache import cache_folder
from edge_app.system.documents import write_atomically
from edge_app.system.errors import LineguardError

_OLDEST = (10, 3)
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


class TensorRT(Backend):
    """Each tile is one CUDA graph launch: copy in, run the engine, copy out."""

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
        self._pinned: dict[str, np.ndarray] = {}
        self._buffers: dict[str, Any] = {}
        self._runtime: Any = None
        self._engine: Any = None
        self._execution: Any = None
        self._stream: Any = None
        self._replay: Any = None
        self._context = pycuda.Device(0).retain_primary_context()
        try:
            with LOADING, self._current():
                self._load(plan, path)
                self._replay = self._capture()
        except (pycuda.Error, RuntimeError) as error:
            self.close()
            raise LineguardError(
                f"TensorRT could not start the engine: {error}. Free some GPU memory, or export "
                "the bundle with smaller tiles."
            ) from error
        except StaleEngine:
            self.close()
            raise

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        results = []
        with self._current():
            for tile in tiles:
                self._pinned["frame"][...] = tile
                if self._replay is None:
                    self._enqueue()
                else:
                    _checked(self._driver.cuGraphLaunch(self._replay, self._stream.handle))
                self._stream.synchronize()
                results.append({name: self._pinned[name].copy() for name in self._outputs})
        return results

    def close(self) -> None:
        if self._context is None:
            return
        with LOADING, self._current():
            if self._replay is not None:
                self._driver.cuGraphExecDestroy(self._replay)
            # In this order: each object uses those after it.
            self._replay = self._execution = self._engine = self._runtime = self._stream = None
            self._buffers.clear()
            self._pinned.clear()
        self._context = None

    @contextmanager
    def _current(self) -> Iterator[None]:
        """pycuda aborts the process if a thread ends with a context pushed, so none is left so."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def _load(self, plan: bytes, path: Path) -> None:
        import tensorrt as trt

        self._runtime = trt.Runtime(logger(trt))
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise StaleEngine(path)
        self._execution = self._engine.create_execution_context()
        if self._execution is None:
            raise RuntimeError("it got no execution context")
        self._stream = self._pycuda.Stream(int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            self._pinned[name] = self._pycuda.pagelocked_zeros(
                tuple(self._engine.get_tensor_shape(name)),
                trt.nptype(self._engine.get_tensor_dtype(name)),
            )
            self._buffers[name] = self._pycuda.mem_alloc(self._pinned[name].nbytes)
            if not self._execution.set_tensor_address(name, int(self._buffers[name])):
                raise RuntimeError(f"it refused the buffer for '{name}'")
        self._outputs = [name for name in self._pinned if name != "frame"]

    def _enqueue(self) -> None:
        self._pycuda.memcpy_htod_async(self._buffers["frame"], self._pinned["frame"], self._stream)
        if not self._execution.execute_async_v3(self._stream.handle):
            raise RuntimeError("the engine failed to run")
        for name in self._outputs:
            self._pycuda.memcpy_dtoh_async(self._pinned[name], self._buffers[name], self._stream)

    def _capture(self) -> Any:
        """Record `_enqueue` as a CUDA graph. pycuda cannot, so cuda-bindings gets its stream."""
        self._enqueue()  # TensorRT finishes its set-up on the first run, which cannot be captured
        self._stream.synchronize()
        driver, stream = self._driver, self._stream.handle
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(driver.cuStreamBeginCapture(stream, mode))
        try:
            self._enqueue()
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
        _log.warning("This engine cannot be replayed as a CUDA graph: same scores, but slower.")
        return None


def _checked(returned: tuple[Any, ...]) -> tuple[Any, ...]:
    """cuda-bindings returns a status before its values, and never raises."""
    if returned[0]:
        raise RuntimeError(returned[0].name)
    return returned[1:]
