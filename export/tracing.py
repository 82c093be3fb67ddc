"""From a torch module to a plain fp32 ONNX graph."""

import io
import warnings

import onnx
import torch

from export.graph import FixedGraph
from export.simplify import OPSET, simplify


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
