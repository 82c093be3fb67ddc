"""OpenVINO on x86 CPUs."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from edge_app.backends import Backend, Outputs, Runtime
from edge_app.backends.processor import processor_name
from edge_app.bundle import Graph, GraphName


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
        model = _core().read_model(graph.content)
        if precision == "bf16":
            _half_to_bfloat(model)
        # "dynamic" runs each node in the type that the graph gives it. Left to itself, OpenVINO
        # would run box geometry in bf16 too, even for the fp32 graph.
        settings = {"INFERENCE_PRECISION_HINT": "dynamic", "ENABLE_CPU_PINNING": False}
        self.compiled = _core().compile_model(model, "CPU", settings)
        self._request = self.compiled.create_infer_request()
        self._input = self._request.get_input_tensor().data
        self._outputs = {
            port.any_name: self._request.get_tensor(port).data for port in self.compiled.outputs
        }

    def run(self, tiles: Sequence[np.ndarray]) -> list[Outputs]:
        results = []
        for tile in tiles:
            self._input[...] = tile
            self._request.infer(share_outputs=True)
            results.append({name: values.copy() for name, values in self._outputs.items()})
        return results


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
