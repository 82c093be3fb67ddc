"""OpenVINO on x86 CPUs."""

import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from edge_app.backends import Backend, Outputs, Runtime
from edge_app.backends.processor import processor_name
from edge_app.bundle import Graph, GraphName


def import_openvino() -> Any:
    """Importing OpenVINO's converter sends a usage event, unless its telemetry cannot be found."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


class OpenVINO(Backend):
    name = "openvino"
    rank = 30

    @classmethod
    def installed(cls) -> bool:
        return find_spec("openvino") is not None

    @classmethod
    def precisions(cls) -> Mapping[str, GraphName]:
        return {"fp32": "fp32"}

    @classmethod
    def runtime(cls, precision: str) -> Runtime:
        return Runtime(
            backend=cls.name,
            version=version("openvino"),
            precision=precision,
            device=processor_name(),
        )

    def __init__(self, graph: Graph, precision: str) -> None:
        core = import_openvino().Core()
        compiled = core.compile_model(
            core.read_model(graph.content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        self._request = compiled.create_infer_request()

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        return [{k.any_name: v for k, v in self._request.infer(tile).items()} for tile in tiles]
