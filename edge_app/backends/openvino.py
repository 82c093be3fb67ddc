"""OpenVINO on x86 CPUs."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any
from weakref import WeakSet

import numpy as np

from edge_app.backends import Backend, Outputs, Pending, Runtime
from edge_app.backends.processor import processor_name, usable_cores
from edge_app.model.bundle import Graph, GraphName
from edge_app.system.cache import cached_array
from edge_app.system.lazy import lazy

_QUEUED = 8  # tiles for each stream, each with buffers of its own. They run while the host works.
_LEAST_VARIETY = 64  # of distinct scores: a map of zeros would agree with any other
_TRIAL_PIXELS = 16 << 20


def import_openvino() -> Any:
    """Importing OpenVINO sends a usage event, unless its telemetry package cannot be found."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@cache
def _core() -> Any:
    return import_openvino().Core()


class OpenVINO(Backend):
    name = "openvino"
    rank = 30

    @classmethod
    def installed(cls) -> bool:
        return find_spec("openvino") is not None

    @classmethod
    def precisions(cls) -> Mapping[str, GraphName]:
        native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        graphs: dict[str, GraphName] = {"bf16": "fp16", "int8": "int8", "fp32": "fp32"}
        return {
            precision: graph for precision, graph in graphs.items() if precision.upper() in native
        }

    @classmethod
    def runtime(cls, precision: str) -> Runtime:
        return Runtime(
            backend=cls.name,
            version=version("openvino"),
            precision=precision,
            device=processor_name(),
        )

    def __init__(self, graph: Graph, precision: str) -> None:
        self._graph, self._precision = graph, precision
        # A tile on each core is faster than all cores on each tile.
        self._alone = _Streams(graph, precision, min(graph.tiles, usable_cores()))
        self.compiled = self._alone.compiled
        self._jobs: WeakSet[_Job] = WeakSet()  # pending

    @lazy
    def depth(self) -> int:
        """Whoever asks will overlap frames, so this compiles the graph for that."""
        return math.ceil(self._together.count / self._graph.tiles) + 1

    @lazy
    def _together(self) -> "_Streams":
        """For two frames at once: with half of the cores, neither takes longer than in a queue."""
        return self._if_same(min(2 * self._graph.tiles, usable_cores()))

    @lazy
    def _single(self) -> "_Streams":
        """For one tile of several, as when it alone is crowded."""
        return self._if_same(1)

    def _if_same(self, count: int) -> "_Streams":
        """A kernel may add in another order on fewer threads, so no bit may be seen to change."""
        if count == self._alone.count:
            return self._alone
        other = cache(partial(_Streams, self._graph, self._precision, count))
        key = f"{self._graph.sha256} {self.runtime(self._precision)} {usable_cores()}"
        same = cached_array(
            "streams",
            f"{key} {self._alone.count} {count}",
            lambda: np.array(_agree(self._alone, other, self._precision != "fp32")),
        )
        return other() if same else self._alone

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        return (self._single if len(tiles) == 1 else self._alone).run(tiles)

    def submit(self, tiles: Sequence[np.ndarray]) -> Pending:
        """A frame waits to see whether another follows. If none does, it gets every core."""
        job = _Job(tiles)
        if self._jobs:
            for each in (*self._jobs, job):
                each.turns = each.turns or self._together.start(each.tiles)
        self._jobs.add(job)
        return partial(self._collect, job)

    def _collect(self, job: "_Job") -> list[Outputs]:
        self._jobs.remove(job)
        return self._together.finish(job.turns) if job.turns else self.run(job.tiles)


def _agree(one: "_Streams", other: Callable[[], "_Streams"], rounded: bool) -> bool:
    """Whether both give the same bits on noise, where another order of adding would show.

    In fp32 it shows on any tile. Lower precisions round it away but for a value now and then, so
    they take many tiles, and instance heads have too few values to be tried at all.
    """
    random = np.random.default_rng(0)
    count = math.ceil(_TRIAL_PIXELS / math.prod(one.input_shape[:3])) if rounded else 1
    for number in range(count):
        noise = random.integers(0, 256, one.input_shape, np.uint8)
        (first,) = one.run([noise])
        if not number and len(np.unique(first["scores"])) < _LEAST_VARIETY:
            return False
        if rounded and "detections" in first:
            return False
        (second,) = other().run([noise])
        if not all(np.array_equal(first[name], second[name]) for name in first):
            return False
    return True


@dataclass(eq=False)
class _Job:
    tiles: Sequence[np.ndarray]
    turns: Sequence["_Turn"] = ()


@dataclass(eq=False)
class _Turn:
    tile: np.ndarray
    outcome: Outputs | Exception | None = None


@contextmanager
def _failing(turn: _Turn) -> Iterator[None]:
    """An error belongs to its own tile's frame, whichever frame is being served."""
    try:
        yield
    except Exception as error:
        turn.outcome = error


class _Streams:
    """The graph, compiled to run `count` tiles side by side, each on its share of the cores."""

    def __init__(self, graph: Graph, precision: str, count: int) -> None:
        model = _core().read_model(graph.content)
        for result in model.get_results():
            if "summary" in result.output(0).names:  # NumPy makes it in an eighth of the time
                model.remove_result(result)
        if precision == "bf16":
            _half_to_bfloat(model)
        # "dynamic" runs each node in the type that the graph gives it. Left to itself, OpenVINO
        # would run box geometry in bf16 too, even for the fp32 graph.
        settings = {
            "INFERENCE_PRECISION_HINT": "dynamic",
            "ENABLE_CPU_PINNING": False,
            "NUM_STREAMS": count,
        }
        self.count = count
        self.compiled = _core().compile_model(model, "CPU", settings)
        self.input_shape = tuple(model.input().shape)
        # Compiling can give an output a leading axis of 1 that the graph does not declare.
        self._shapes = {port.any_name: tuple(port.shape) for port in model.outputs}
        self._idle: list[_Request] = []
        self._waiting: deque[_Turn] = deque()
        self._running: deque[tuple[_Turn, _Request]] = deque()

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        if self.count > 1:
            return self.finish(self.start(tiles))
        request = self._take()
        outputs = [request.run(tile) for tile in tiles]
        self._idle.append(request)
        return outputs

    def start(self, tiles: Sequence[np.ndarray]) -> list[_Turn]:
        turns = [_Turn(tile) for tile in tiles]
        self._waiting += turns
        self._feed()
        return turns

    def finish(self, turns: Sequence[_Turn]) -> list[Outputs]:
        outputs = []
        for turn in turns:
            while turn.outcome is None:
                oldest, request = self._running.popleft()
                with _failing(oldest):
                    oldest.outcome = request.finish()
                    self._idle.append(request)
                self._feed()
            if isinstance(turn.outcome, Exception):
                raise turn.outcome
            outputs.append(turn.outcome)
        return outputs

    def _feed(self) -> None:
        while self._waiting and len(self._running) < _QUEUED * self.count:
            turn = self._waiting.popleft()
            with _failing(turn):
                self._running.append((turn, self._take().start(turn.tile)))

    def _take(self) -> "_Request":
        return self._idle.pop() if self._idle else _Request(self.compiled, self._shapes)


class _Request:
    """One inference at a time, through buffers that are made once."""

    def __init__(self, compiled: Any, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._request = compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = {
            name: self._request.get_tensor(name).data.reshape(shape)
            for name, shape in shapes.items()
        }

    def run(self, tile: np.ndarray) -> Outputs:
        self._input[...] = tile
        self._request.infer(share_outputs=True)
        return self._copy_outputs()

    def start(self, tile: np.ndarray) -> "_Request":
        self._input[...] = tile
        self._request.start_async()
        return self

    def finish(self) -> Outputs:
        self._request.wait()
        return self._copy_outputs()

    def _copy_outputs(self) -> Outputs:
        return {name: values.copy() for name, values in self._outputs.items()}


def _half_to_bfloat(model: Any) -> None:
    """Turn the fp16 parts of a mixed graph into bf16, which x86 CPUs multiply natively."""
    openvino = import_openvino()
    half, bfloat = openvino.Type.f16, openvino.Type.bf16
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        if kind in ("Constant", "Convert") and node.get_output_element_type(0) == half:
            source = node if kind == "Constant" else node.input_value(0)
            readers = node.output(0).get_target_inputs()
            converted = openvino.opset13.convert(source, bfloat).output(0)
            for reader in readers:
                reader.replace_source_output(converted)
    model.validate_nodes_and_infer_types()
