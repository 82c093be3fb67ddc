"""From a torch module to a plain fp32 ONNX graph."""

import copy
import logging
import warnings

import onnx
import torch
from onnx import TensorProto, helper

from edge_app.system.errors import LineguardError
from export.folding import with_norms_folded
from export.graph import HEAD_OUTPUT, FixedGraph
from export.graph_edits import guard_scores, summarise_scores
from export.simplify import simplify

OPSET = 18  # the oldest that torch's exporter writes. TensorRT 10.3 reads up to 20.
_UNGUARDED = "unguarded_scores"

# It warns of each optional library whose operators it cannot register.
logging.getLogger("torch.onnx").setLevel(logging.ERROR)


def trace(graph: FixedGraph) -> onnx.ModelProto:
    model = _translate(graph)
    heads = [node for node in model.graph.node if f"{node.domain}::{node.op_type}" == HEAD_OUTPUT]
    for node in heads:
        node.CopyFrom(
            helper.make_node("Cast", node.input, node.output, node.name, to=TensorProto.FLOAT)
        )
    guard_scores(model.graph, _UNGUARDED, [node.output[0] for node in heads])
    model.graph.output[0].name = "scores"
    summarise_scores(model.graph)
    # These hold stack traces, with the paths of this machine.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]
    return simplify(model.SerializeToString())


def _translate(graph: FixedGraph) -> onnx.ModelProto:
    width, height = graph.size
    channels = len(graph.network.transform.image_mean)
    graph = copy.deepcopy(graph).eval()
    noise = torch.randn(1, channels, *graph.padded[::-1], generator=torch.Generator())
    graph.network.backbone = with_norms_folded(graph.network.backbone, noise)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore", FutureWarning)  # from torch's calls to itself
            program = torch.onnx.export(
                graph,
                (torch.zeros(1, height, width, channels, dtype=torch.uint8),),
                input_names=["frame"],
                output_names=[_UNGUARDED, *graph.output_names[1:]],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise LineguardError(
            f"torch cannot export this network as one fixed graph: {cause} Look in its `forward` "
            "for a branch or a shape that depends on the pixels."
        ) from error
    assert program is not None
    return program.model_proto
