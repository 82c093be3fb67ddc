"""The mixed-fp16 graph, made from the fp32 one.

Half precision starts at each layer with weights, and follows the data until it meets a Cast.
So the backbone and the heads are fp16, while box geometry and the final scores stay fp32:
the area of a 256×256 box alone overflows fp16.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_LAYERS = ("Conv", "ConvTranspose", "Gemm")
_FLOAT_SETTINGS = {"Resize": (1, 2)}  # inputs that are fp32 whatever the data's type


def to_half(source: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(source)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    floats = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.FLOAT}
    floats |= {
        value.name
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    half: dict[str, str] = {}  # the fp16 form of each tensor that has one
    born_half: set[str] = set()
    nodes = []

    def in_half(name: str) -> str:
        if name not in half:
            half[name] = f"{name}/half"
            if name in constants:
                with np.errstate(over="ignore"):  # export's check refuses what overflows
                    values = numpy_helper.to_array(constants[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, half[name]))
            else:
                nodes.append(helper.make_node("Cast", [name], [half[name]], to=TensorProto.FLOAT16))
        return half[name]

    for node in graph.node:
        if node.op_type != "Cast" and (
            node.op_type in _LAYERS or born_half.intersection(node.input)
        ):
            for index, name in enumerate(node.input):
                if name in floats and index not in _FLOAT_SETTINGS.get(node.op_type, ()):
                    node.input[index] = in_half(name)
            for name in floats.intersection(node.output):
                half[name] = name
                born_half.add(name)
        nodes.append(node)

    used = {name for node in nodes for name in node.input}
    rebuilt = helper.make_graph(
        nodes,
        graph.name,
        graph.input,
        graph.output,
        [tensor for tensor in graph.initializer if tensor.name in used],
    )
    graph.CopyFrom(rebuilt)
    return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def head_outputs(half: onnx.ModelProto) -> list[str]:
    """The fp32 tensors at which the fp16 graph's half precision ends."""
    halves = {
        value.name
        for value in half.graph.value_info
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16
    }
    return [n.output[0] for n in half.graph.node if n.op_type == "Cast" and n.input[0] in halves]
