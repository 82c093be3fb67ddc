"""Queueing tiles on a GPU with no wait between them, and leaving their maps there until read."""

import math
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_app.backends import Backend, Outputs, Pending
from edge_app.system.errors import NotInspected, Reason

_LANES = 3
# A result that outlives so many later launches has its maps brought back unasked.
_MOST_SHELVES, _SHELF_BYTES = 64, 32 << 20

Tensors = Mapping[str, tuple[tuple[int, ...], np.dtype]]  # each one's shape and type


@dataclass(frozen=True, eq=False)
class Lane:
    """The pinned memory of one launch in flight. Each array has a row for each tile."""

    tiles: np.ndarray
    outputs: dict[str, np.ndarray]  # the small ones
    event: Any  # which follows the launch on its stream


class GpuBackend(Backend):
    """A launch takes the next lane, and the next shelf: device memory for its large outputs."""

    depth = _LANES - 1
    _lanes: Sequence[Lane] = ()
    _shelves: Sequence[Mapping[str, Any]] = ()

    def _allocate(self, batch: int, tensors: Tensors) -> None:
        """For launches of up to `batch` tiles. `tensors` are one tile's `frame` and outputs."""
        self._outputs = {name: tensor for name, tensor in tensors.items() if name != "frame"}
        # With no summary, every frame needs its scores.
        large = {"classes", "scores"} if "summary" in tensors else {"classes"}
        rows = {name: ((batch, *shape), kind) for name, (shape, kind) in tensors.items()}
        kept = {name: rows[name] for name in self._outputs if name in large}
        self._lanes = [
            Lane(
                self._pinned(*rows["frame"]),
                {name: self._pinned(*rows[name]) for name in self._outputs if name not in large},
                self._event(),
            )
            for _ in range(_LANES)
        ]
        size = sum(count_bytes(*each) for each in kept.values())
        count = max(min(_SHELF_BYTES // max(size, 1), _MOST_SHELVES), _LANES)
        self._shelves = [
            {name: self._on_device(*each) for name, each in kept.items()} for _ in range(count)
        ]
        self._launches: list[Callable[[], _Launch | None]] = [lambda: None] * count  # by shelf
        self._count = 0

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        return self.submit(tiles)()

    def submit(self, tiles: Sequence[np.ndarray]) -> Pending:
        batch = len(self._lanes[0].tiles)
        launches = [self._launch(tiles[at : at + batch]) for at in range(0, len(tiles), batch)]
        return lambda: [outputs for launch in launches for outputs in launch.collect()]

    def close(self) -> None:
        """Results may outlive their backend, so their maps come back now."""
        for place in range(len(self._shelves)):
            if launch := self._launches[place]():
                with suppress(Exception):  # a GPU that has failed must still be let go
                    launch.bring_back()
                launch.backend = None
        for lane in self._lanes:
            with suppress(Exception):
                self._wait(lane)
        self._lanes = self._shelves = ()

    def _launch(self, tiles: Sequence[np.ndarray]) -> "_Launch":
        lane, place = self._lanes[self._count % _LANES], self._count % len(self._shelves)
        if last_in_lane := self._launches[place - _LANES]():
            last_in_lane.settle()
        else:
            self._wait(lane)  # it may have been dropped in flight
        if last_on_shelf := self._launches[place]():
            last_on_shelf.bring_back()
        for row, tile in enumerate(tiles):
            lane.tiles[row] = tile
        self._enqueue(lane, len(tiles), self._shelves[place])
        launch = _Launch(self, lane, len(tiles), self._shelves[place])
        self._launches[place] = weakref.ref(launch)
        self._count += 1
        return launch

    @abstractmethod
    def _pinned(self, shape: tuple[int, ...], kind: np.dtype) -> np.ndarray: ...

    @abstractmethod
    def _on_device(self, shape: tuple[int, ...], kind: np.dtype) -> Any: ...

    @abstractmethod
    def _event(self) -> Any: ...

    @abstractmethod
    def _enqueue(self, lane: Lane, count: int, shelf: Mapping[str, Any]) -> None:
        """Queue the first `count` tiles' way in, through and out, and then the lane's event."""

    def _wait(self, lane: Lane) -> None:
        lane.event.synchronize()

    @abstractmethod
    def _fetch(self, shelf: Mapping[str, Any], name: str, row: int) -> np.ndarray:
        """A copy of one tile's output of a launch that has ended. Any thread may call this."""


def count_bytes(shape: tuple[int, ...], kind: np.dtype) -> int:
    return math.prod(shape) * kind.itemsize


class _Launch:
    def __init__(self, backend: GpuBackend, lane: Lane, count: int, shelf: Mapping[str, Any]):
        self.backend: GpuBackend | None = backend
        self.names = [*backend._outputs]
        self._lane: Lane | None = lane
        self._count, self._shelf = count, shelf
        self._here: dict[tuple[str, int], np.ndarray] = {}
        self._fetching = threading.Lock()

    def settle(self) -> None:
        """Wait for it, and take its small outputs out of the lane."""
        if self._lane and self.backend:
            self.backend._wait(self._lane)
            for name, values in self._lane.outputs.items():
                for row, own in enumerate(values[: self._count].copy()):
                    self._here[name, row] = own
            self._lane = None

    def collect(self) -> list[Outputs]:
        self.settle()
        return [_TileOutputs(self, row) for row in range(self._count)]

    def read(self, name: str, row: int) -> np.ndarray:
        with self._fetching:
            if (name, row) not in self._here:
                if name not in self.names:
                    raise KeyError(name)
                try:
                    assert self.backend, "it had failed when it was closed"
                    self._here[name, row] = self.backend._fetch(self._shelf, name, row)
                except Exception as error:  # each runtime has exceptions of its own
                    detail = f"the GPU did not give back its {name}: {error}"
                    raise NotInspected(Reason.BACKEND_FAULT, detail) from error
            return self._here[name, row]

    def bring_back(self) -> None:
        self.settle()
        for name in self._shelf:
            for row in range(self._count):
                self.read(name, row)
        self._shelf = {}


class _TileOutputs(Mapping[str, np.ndarray]):
    def __init__(self, launch: _Launch, row: int) -> None:
        self._launch, self._row = launch, row

    def __getitem__(self, name: str) -> np.ndarray:
        return self._launch.read(name, self._row)

    def __contains__(self, name: object) -> bool:
        return name in self._launch.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._launch.names)

    def __len__(self) -> int:
        return len(self._launch.names)
