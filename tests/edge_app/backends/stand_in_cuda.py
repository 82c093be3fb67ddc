"""Stand-ins for pycuda, cuda-bindings and a TensorRT engine, for a machine with no GPU.

Device memory is host memory, and queued work is done only when something waits for it. So a buffer
that is read or reused too early gives wrong scores. The engine runs its graph on ONNX Runtime.
"""

import ctypes
import threading
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np
import onnxruntime


class Gpu:
    def __init__(self):
        self.calls, self.bytes_back = Counter(), 0
        self.queue, self.capture, self.failed = deque(), None, False
        self._thread = threading.local()

    def modules(self):
        pycuda = SimpleNamespace(
            Error=OSError,
            init=lambda: None,
            Device=lambda _: SimpleNamespace(
                name=lambda: "stand-in",
                compute_capability=lambda: (0, 0),
                multiprocessor_count=1,
                retain_primary_context=lambda: self,
            ),
            Stream=lambda _: SimpleNamespace(handle=1, synchronize=self.wait),
            Event=lambda _: _Event(self),
            event_flags=SimpleNamespace(DISABLE_TIMING=2),
            pagelocked_zeros=np.zeros,
            mem_alloc=_Memory,
            memcpy_htod_async=lambda to, host, _: self.copy(to, host.ctypes.data, host.nbytes),
            memcpy_dtod_async=lambda to, source, size, _: self.copy(to, source, size),
            memcpy_dtoh_async=lambda host, source, _: self.add(lambda: self.read(host, source)),
            memcpy_dtoh=lambda host, source: self.check() or self.read(host, source),
        )
        driver = SimpleNamespace(
            CUstream_flags=SimpleNamespace(CU_STREAM_NON_BLOCKING=1),
            CUstreamCaptureMode=SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
            cuStreamBeginCapture=self._begin,
            cuStreamEndCapture=self._end,
            cuGraphInstantiate=lambda graph, _: (0, graph),
            cuGraphLaunch=self._replay,
            cuGraphDestroy=lambda _: None,
            cuGraphExecDestroy=lambda _: None,
        )
        engines = SimpleNamespace(deserialize_cuda_engine=lambda plan: _Engine(self, plan))
        bindings = SimpleNamespace(driver=driver)
        return {
            "pycuda": SimpleNamespace(driver=pycuda),
            "pycuda.driver": pycuda,
            "cuda": SimpleNamespace(bindings=bindings),
            "cuda.bindings": bindings,
            "cuda.bindings.driver": driver,
            "tensorrt": SimpleNamespace(
                __version__="10.3.0.stand-in", Runtime=lambda _: engines, nptype=np.dtype
            ),
        }

    def push(self):
        self._thread.pushed = getattr(self._thread, "pushed", 0) + 1

    def pop(self):
        self._thread.pushed -= 1

    def check(self):
        assert getattr(self._thread, "pushed", 0), "no context is current"
        if self.failed:
            raise OSError("the GPU has fallen off the bus")

    def add(self, work):
        self.check()
        (self.queue if self.capture is None else self.capture).append(work)

    def copy(self, to, source, size):
        self.add(lambda: ctypes.memmove(int(to), int(source), size))

    def read(self, host, source):
        self.bytes_back += host.nbytes
        ctypes.memmove(host.ctypes.data, int(source), host.nbytes)

    def wait(self, last=None):
        self.check()
        self.calls["waits"] += last in self.queue
        while self.queue and (last is None or last in self.queue):
            self.queue.popleft()()

    def _begin(self, stream, mode):
        self.capture = []
        return (0,)

    def _end(self, stream):
        graph, self.capture = self.capture, None
        return 0, graph

    def _replay(self, graph, stream):
        self.calls["launches"] += 1
        self.add(lambda: [work() for work in graph])
        return (0,)


class _Memory:
    def __init__(self, size):
        self._bytes = np.full(size, 255, np.uint8)  # NaN, as floats

    def __int__(self):
        return self._bytes.ctypes.data


class _Event:
    def __init__(self, gpu):
        self._gpu, self._mark = gpu, object()

    def record(self, stream):
        self._mark = lambda: None
        self._gpu.add(self._mark)

    def synchronize(self):
        self._gpu.wait(self._mark)


class _Engine:
    """And its execution context."""

    def __init__(self, gpu, plan):
        self._gpu, self._session, self._addresses = gpu, onnxruntime.InferenceSession(plan), {}
        ports = [*self._session.get_outputs(), *self._session.get_inputs()]
        self._shapes = {port.name: port.shape for port in ports}
        self.num_io_tensors = len(ports)
        self.get_tensor_name = [*self._shapes].__getitem__
        self.get_tensor_shape = self._shapes.__getitem__

    def get_tensor_dtype(self, name):
        return np.uint8 if name == "frame" else np.float32

    def create_execution_context(self):
        return self

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        self._gpu.add(self._run)
        return True

    def _run(self):
        self._gpu.calls["tiles"] += 1
        frame = np.empty(self._shapes["frame"], np.uint8)
        ctypes.memmove(frame.ctypes.data, self._addresses["frame"], frame.nbytes)
        for name, values in zip(self._shapes, self._session.run(None, {"frame": frame})):  # noqa: B905
            ctypes.memmove(self._addresses[name], values.ctypes.data, values.nbytes)
