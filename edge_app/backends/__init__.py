"""The one interface to inference runtimes, and how one of them is chosen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from importlib.metadata import entry_points
from typing import ClassVar

import numpy as np

from edge_app.backends.two_stage import TwoStage
from edge_app.model.bundle import Bundle, Graph, GraphName
from edge_app.system.documents import Document
from edge_app.system.errors import LineguardError

# One tile's, by name. A GPU's backend brings a large one to the host only when it is read.
Outputs = Mapping[str, np.ndarray]
Pending = Callable[[], list[Outputs]]  # call it once, to wait for the tiles' outputs


class Runtime(Document):
    """What ran a graph. Scores differ between runtimes, so each has its own λ̂."""

    backend: str
    version: str
    precision: str
    device: str

    def __str__(self) -> str:
        return f"{self.backend} {self.version} {self.precision} on {self.device}"


class Backend(ABC):
    """A loaded graph. Make it, run it and close it on one thread.

    A backend's module imports its runtime only inside these methods.
    """

    name: ClassVar[str]
    rank: ClassVar[int]  # the fastest has the lowest
    depth = 1  # how many frames in flight keep it busy

    @classmethod
    @abstractmethod
    def installed(cls) -> bool:
        """Whether this machine is set up for the backend. A broken set-up still counts."""

    @classmethod
    def lack(cls) -> str:
        """What is missing where it is not `installed`, and how to get it."""
        return f"Install the [{cls.name}] extra."

    @classmethod
    def fault(cls) -> str | None:
        """What a trial load finds, where `runtime` cannot see it. This may be slow."""
        return None

    @classmethod
    @abstractmethod
    def precisions(cls) -> Mapping[str, GraphName]:
        """The precisions that really run here, fastest first, each with the graph it needs."""

    @classmethod
    @abstractmethod
    def runtime(cls, precision: str) -> Runtime:
        """Describe this machine's runtime, or raise LineguardError saying what to fix."""

    @abstractmethod
    def __init__(self, graph: Graph, precision: str) -> None:
        """Load the graph. Engines are only loaded here: `lineguard commission` builds them."""

    @abstractmethod
    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        """Each tile's outputs, in arrays that a later call does not write over."""

    def submit(self, tiles: Sequence[np.ndarray]) -> Pending:
        """Begin to `run`, where that can go on while this thread does something else.

        Any number may be pending, and be collected in any order or never. No score may depend on
        what else is pending.
        """
        return partial(self.run, tiles)

    def close(self) -> None:  # noqa: B027 - CPU runtimes hold nothing that needs an order
        """Free the device's memory."""


@cache
def all_backends() -> dict[str, type[Backend]]:
    """Every registered backend, fastest first."""
    found = [point.load() for point in entry_points(group="lineguard.backends")]
    return {backend.name: backend for backend in sorted(found, key=lambda backend: backend.rank)}


def find_backend(name: str) -> type[Backend]:
    backend = all_backends().get(name.lower())
    if backend is None:
        raise LineguardError(f"Unknown backend '{name}'. Choose from {', '.join(all_backends())}.")
    if not backend.installed():
        raise LineguardError(
            f"The {backend.name} backend is not set up on this machine. {backend.lack()} "
            "Or choose another --backend."
        )
    return backend


def fastest_runtime(
    bundle: Bundle, backend: str | None = None, precision: str | None = None
) -> Runtime:
    """The fastest runtime installed, within what the user has chosen."""
    chosen = (
        find_backend(backend)
        if backend
        else next(candidate for candidate in all_backends().values() if candidate.installed())
    )
    offered = [
        name for name, graph in chosen.precisions().items() if graph in bundle.manifest.graphs
    ]
    if precision and precision.lower() not in offered:
        raise LineguardError(
            f"{chosen.name} cannot run this bundle in {precision} on this machine. "
            f"Choose --precision from {', '.join(offered)}, or another --backend."
        )
    return chosen.runtime(precision.lower() if precision else offered[0])


def graphs_for(bundle: Bundle, runtime: Runtime) -> list[Graph]:
    return bundle.graphs(find_backend(runtime.backend).precisions()[runtime.precision])


def open_backend(bundle: Bundle, runtime: Runtime) -> Backend | TwoStage:
    """Load the bundle's graphs, and make sure that `runtime` is truly what will run them."""
    actual = fastest_runtime(bundle, runtime.backend, runtime.precision)
    if actual != runtime:
        raise LineguardError(
            f"This machine runs {actual}, not {runtime}. Run `lineguard commission {bundle.path}`."
        )
    backend = find_backend(runtime.backend)
    with ExitStack() as opened:
        loaded = [
            opened.enter_context(closing(backend(graph, runtime.precision)))
            for graph in graphs_for(bundle, runtime)
        ]
        opened.pop_all()
    return TwoStage(*loaded) if bundle.manifest.two_stage else loaded[0]
