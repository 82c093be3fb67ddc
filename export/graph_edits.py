"""Adding nodes to an ONNX graph, and the guard and summary that every bundle's graph ends in."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def add_node(
    graph: onnx.GraphProto, operator: str, *inputs: Any, to_name: str = "", **attributes: Any
) -> str:
    """Append a node and name its output. An input is a tensor's name, or else a constant."""
    node = f"added{len(graph.node)}"
    names = [x if isinstance(x, str) else f"{node}/input{i}" for i, x in enumerate(inputs)]
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name)
        for name, value in zip(names, inputs, strict=True)
        if not isinstance(value, str)
    )
    output = to_name or f"{node}/output"
    graph.node.append(helper.make_node(operator, names, [output], node, **attributes))
    return output


def guard_scores(graph: onnx.GraphProto, scores: str, sources: Sequence[str]) -> None:
    """Make the tensor `scores`: below 0, which the station refuses, unless all sources are finite.

    Comparisons, top-K and some sigmoids would otherwise turn a NaN into "nothing found".
    """

    def finite(source: str) -> str:
        total = add_node(graph, "ReduceSum", add_node(graph, "Reshape", source, [1, 1, -1]), [2])
        small = add_node(graph, "Less", add_node(graph, "Abs", total), np.float32(1e30))
        return add_node(graph, "Cast", small, to=TensorProto.FLOAT)

    every = reduce(lambda a, b: add_node(graph, "Mul", a, b), map(finite, sources))
    penalty = add_node(graph, "Sub", add_node(graph, "Mul", every, np.float32(2)), np.float32(2))
    add_node(graph, "Add", scores, penalty, to_name="scores")


def summarise_scores(graph: onnx.GraphProto) -> None:
    """Add the output `summary`: the lowest, the highest and the sum of `scores`.

    So a frame can pass without its map leaving the GPU. The sum is there to carry a NaN, which a
    runtime's minimum and maximum may skip.
    """
    # Flat, since OpenVINO may give `scores` a leading axis, and would then not reduce the last.
    flat = add_node(graph, "Reshape", "scores", [-1])
    parts = [add_node(graph, f"Reduce{kind}", flat) for kind in ("Min", "Max", "Sum")]
    add_node(graph, "Concat", *parts, to_name="summary", axis=0)
    graph.output.append(helper.make_tensor_value_info("summary", TensorProto.FLOAT, [3]))
