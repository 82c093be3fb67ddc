"""From a torch module to a plain fp32 ONNX graph."""

import io
import tempfile
import warnings
from pathlib import Path

import onnx
import onnxruntime
import torch

from export.graph import FixedGraph

OPSET = 17
IR_VERSION = 8  # opset 17's own, which TensorRT 10.3 and older ONNX Runtimes read


def trace(graph: FixedGraph) -> onnx.ModelProto:
    width, height = graph.size
    channels = len(graph.network.transform.image_mean)
    content = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of each shape that becomes a constant, which is the very aim.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph.eval(),
            (torch.zeros(1, height, width, channels, dtype=torch.uint8),),
            content,  # type: ignore[arg-type]
            input_names=["frame"],
            output_names=graph.output_names,
            opset_version=OPSET,
            dynamo=False,  # the newer exporter starts at opset 18
        )
    return simplify(content.getvalue())


def simplify(content: bytes) -> onnx.ModelProto:
    """Fold constants and batch norms. The basic level keeps to standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "graph.onnx")
        onnxruntime.InferenceSession(
            content,
            options,
            ["CPUExecutionProvider"],
            # Casts from float to float mark where reduced precision ends.
            disabled_optimizers=["CastElimination"],
        )
        model = onnx.load(options.optimized_model_filepath)
    standard = [opset for opset in model.opset_import if opset.domain == ""]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    model.ir_version = min(model.ir_version, IR_VERSION)
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model)
