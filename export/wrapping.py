"""Any other segmenter's ONNX graph, given a bundle's input and outputs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnxscript.optimizer import remove_unused_nodes

from edge_app.model.preprocessing import Preprocessing
from edge_app.system.errors import LineguardError
from export.graph_edits import add_node, guard_scores, summarise_scores
from export.parity import Probe, extreme_tiles, probe_tiles
from export.segmenter import PREFIX, last_step
from export.simplify import IR_VERSION, simplify

Meaning = Literal["logits", "probabilities", "distances"]

_DECISIONS = "ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
_SQUASHES = "Sigmoid", "Softmax"
_ROUNDING = 1e-5  # by which a runtime's probability may pass 1
# A distance's unit is this many times the made-up tiles' highest. Sound product can reach theirs,
# and should score under 0.5, where defects are outlined.
_HEADROOM = 4


@dataclass(frozen=True)
class Conventions:
    """How the model wants its input and what its output means, all as the user states it."""

    channels_last: bool  # of the input and the output alike
    colour: str  # grey, rgb or bgr
    mean: Sequence[float]  # the input is (pixel - mean) / std, with pixels from 0 to 255
    std: Sequence[float]
    meaning: Meaning
    background: int | str | None  # a channel, "none" for independent classes, None if unstated
    map: str | None = None  # the name of the output to use


@dataclass(frozen=True)
class Wrapped:
    full: onnx.ModelProto  # the fp32 graph of a bundle
    classes: int
    description: str  # of the output that was used, and of how it becomes a score


def fixed_input_size(model: onnx.ModelProto, conventions: Conventions) -> tuple[int, int] | None:
    """The (width, height) that the model insists on, if it does."""
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    height, width, channels = shape[1:] if conventions.channels_last else (*shape[2:], shape[1])
    if shape[0] > 1 or channels not in (0, 1 if conventions.colour == "grey" else 3):
        raise LineguardError(
            f"The model's input has shape {[n or '?' for n in shape]}, which is not one "
            f"{conventions.colour} image in the stated --layout."
        )
    return (width, height) if width > 0 and height > 0 else None


def wrap(model: onnx.ModelProto, conventions: Conventions, preprocessing: Preprocessing) -> Wrapped:
    wrapped = _fed(model, conventions, preprocessing)
    graph = wrapped.graph
    outputs = {output.name.removeprefix(PREFIX): output.name for output in model.graph.output}
    seen = _probe(wrapped, outputs, preprocessing)
    maps = {name: _as_maps(values, conventions) for name, values in seen.items()}
    name = _choose(graph, outputs, maps, conventions.map, preprocessing.input_size)
    values = maps[name]
    _check_meaning(graph, outputs[name], values, conventions.meaning)
    description = f"the {conventions.meaning} in '{name}'"
    if len(outputs) > 1:
        description += f", of {len(outputs)} outputs (--map chooses another)"
    unit = 1.0
    if conventions.meaning == "distances":
        unit = _HEADROOM * 2.0 ** math.ceil(math.log2(values[np.isfinite(values)].max()))
        description += f"; a distance d scores d / (d + {unit:g})"
    raw = _in_full_precision(graph, outputs[name])
    if seen[name].ndim == 5 and conventions.channels_last:
        raw = add_node(graph, "Transpose", raw, perm=[0, 3, 1, 2])
    raw = add_node(graph, "Reshape", raw, values.shape[1:])
    classes = _score(graph, raw, values.shape[2], conventions, unit)
    names = ["scores", "classes"] if classes > 1 else ["scores"]
    graph.output.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in names)
    summarise_scores(graph)
    remove_unused_nodes(wrapped)
    return Wrapped(simplify(wrapped.SerializeToString()), classes, description)


def _fed(
    model: onnx.ModelProto, conventions: Conventions, preprocessing: Preprocessing
) -> onnx.ModelProto:
    """The model behind a bundle's input, with no outputs yet."""
    for option, values in (("--mean", conventions.mean), ("--std", conventions.std)):
        if len(values) not in (1, preprocessing.channels):
            raise LineguardError(f"{option} needs one value, or one for each colour channel.")
    if min(conventions.std) <= 0:
        raise LineguardError("--std must be above 0.")
    width, height = preprocessing.input_size
    shape = [1, height, width, preprocessing.channels]
    frame = helper.make_tensor_value_info("frame", TensorProto.UINT8, shape)
    graph = helper.make_graph([], "wrapped", [frame], [], model.graph.initializer)
    add = partial(add_node, graph)
    image = add("Cast", "frame", to=TensorProto.FLOAT)
    if conventions.colour == "bgr":
        image = add("Gather", image, [2, 1, 0], axis=3)
    mean, std = np.array(conventions.mean, np.float32), np.array(conventions.std, np.float32)
    image = add("Div", add("Sub", image, mean), std)
    image = add(
        "Transpose", image, perm=[0, 1, 2, 3] if conventions.channels_last else [0, 3, 1, 2]
    )
    wanted = model.graph.input[0]
    kind = wanted.type.tensor_type.elem_type
    if kind == TensorProto.FLOAT:
        add("Identity", image, to_name=wanted.name)
    else:
        lowest = 0 if kind == TensorProto.UINT8 else -128
        if np.any(mean != -lowest) or np.any(std != 1):
            raise LineguardError(
                f"The model takes {TensorProto.DataType.Name(kind).lower()} pixels, so it does "
                f"its own scaling. Pass --mean {-lowest} --std 1."
            )
        add("Cast", image, to=kind, to_name=wanted.name)
    graph.node.extend(model.graph.node)
    return helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=max(model.ir_version, IR_VERSION)
    )


def _probe(
    model: onnx.ModelProto, outputs: Mapping[str, str], preprocessing: Preprocessing
) -> dict[str, np.ndarray]:
    """Each output whose shape is fixed, on made-up tiles: (tiles, the output's own axes)."""
    tile = probe_tiles(preprocessing)[0]
    try:
        probe = Probe(model, outputs.values())
        runs = [probe(each) for each in (tile, *extreme_tiles(tile))]
    except Exception as error:  # ONNX Runtime's errors derive from Exception alone
        size = "×".join(map(str, preprocessing.input_size))
        raise LineguardError(
            f"The model fails on a {size} input. Try another --tile. {error}"
        ) from error
    return {
        name: np.stack([run[tensor] for run in runs])
        for name, tensor in outputs.items()
        if all(isinstance(run[tensor], np.ndarray) for run in runs)
        and len({run[tensor].shape for run in runs}) == 1
    }


def _as_maps(values: np.ndarray, conventions: Conventions) -> np.ndarray:
    """(tiles, 1, channels, rows, columns), if the output is a map."""
    if values.ndim == 4:
        return values[:, :, None]
    return np.moveaxis(values, 4, 2) if values.ndim == 5 and conventions.channels_last else values


def _choose(
    graph: onnx.GraphProto,
    outputs: Mapping[str, str],
    maps: Mapping[str, np.ndarray],
    stated: str | None,
    size: tuple[int, int],
) -> str:
    """The only map of scores, or the first of several alike: the rest are a model's side heads."""
    if stated and stated not in outputs:
        raise LineguardError(f"--map must be one of the model's outputs: {', '.join(outputs)}.")
    shapes = {name: values.shape[1:] for name, values in maps.items() if stated in (None, name)}
    covering = [name for name, shape in shapes.items() if _covers(shape, size)]
    if not covering:
        listed = ", ".join(f"'{name}' has shape {list(shape)}" for name, shape in shapes.items())
        raise LineguardError(
            f"No output is a map that covers the model's {size[0]}×{size[1]} input at a whole "
            f"stride: {listed or 'none has a fixed shape'}. If the model resizes its input, give "
            "that size as --tile, with --fit stretch."
        )
    scored = [
        name
        for name in covering
        if maps[name].dtype.kind == "f" and _step(graph, outputs[name]) not in _DECISIONS
    ]
    if not scored:
        step = _step(graph, outputs[covering[0]])
        raise LineguardError(
            f"The output '{covering[0]}' holds labels{f', from {step}' * (step in _DECISIONS)}, "
            "so there is no threshold to calibrate. Export the model's scores: its logits or "
            "probabilities, before any ArgMax or threshold."
        )
    if len({shapes[name] for name in scored}) > 1:
        raise LineguardError(f"The model gives several maps. Choose a --map: {', '.join(scored)}.")
    return scored[0]


def _covers(shape: Sequence[int], size: tuple[int, int]) -> bool:
    """A map cropped at its edges, as an unpadded U-Net's is, would be stretched out of place."""
    if len(shape) != 4 or shape[0] != 1 or min(shape[2:]) < 2:
        return False
    stride = max(round(size[1] / shape[2]), 1)
    return all(
        abs(n * stride - side) < stride for n, side in zip(shape[2:], size[::-1], strict=True)
    )


def _step(graph: onnx.GraphProto, tensor: str) -> str | None:
    node = last_step(graph, tensor)
    return node.op_type if node else None


def _check_meaning(graph: onnx.GraphProto, raw: str, values: np.ndarray, meaning: Meaning) -> None:
    if not np.isfinite(values[0]).all():
        raise LineguardError("The model gave a NaN or an infinity. Check --mean and --std.")
    values = values[np.isfinite(values)]  # a model may well divide by a blank tile's contrast
    low, high = values.min(), values.max()
    gave = f"The model gave values from {low:.3g} to {high:.3g}"
    if meaning == "logits" and (step := _step(graph, raw)) in _SQUASHES:
        raise LineguardError(f"The model ends in {step}: pass --output probabilities.")
    if meaning == "probabilities" and (low < 0 or high > 1 + _ROUNDING):
        raise LineguardError(
            f"{gave}, which are not probabilities. Pass --output logits, or --output distances "
            "for an anomaly map."
        )
    if meaning == "distances" and high <= 0:
        raise LineguardError(f"{gave}, which are not distances. Pass --output logits.")


def _in_full_precision(graph: onnx.GraphProto, raw: str) -> str:
    """End reduced precision before a closing sigmoid, since fp16 cannot hold a faint score."""
    node = last_step(graph, raw)
    if node and node.op_type in _SQUASHES:
        logits = f"{node.output[0]}/logits"
        cast = helper.make_node("Cast", node.input, [logits], logits, to=TensorProto.FLOAT)
        node.input[0] = logits
        graph.node.insert(list(graph.node).index(node), cast)
    return add_node(graph, "Cast", raw, to=TensorProto.FLOAT)


def _score(
    graph: onnx.GraphProto, maps: str, channels: int, conventions: Conventions, unit: float
) -> int:
    """Add `scores`, and `classes` if there are several. Returns the number of defect classes."""
    background = conventions.background
    if channels > 1 and background != "none" and background not in range(channels):
        raise LineguardError(
            f"The model has {channels} output channels. Pass --background N for the channel "
            "that means sound (from 0), or --background none if each is a defect class."
        )
    if channels == 1 and background not in (None, "none"):
        raise LineguardError(
            "The model has one output channel, which must mean a defect: leave out "
            "--background, and invert the model's output if it means sound."
        )
    exclusive = channels > 1 and background != "none"
    defects = [i for i in range(channels) if not (exclusive and i == background)]
    add = partial(add_node, graph)
    probabilities = maps
    if conventions.meaning == "logits":
        probabilities = add("Softmax", maps, axis=1) if exclusive else add("Sigmoid", maps)
    elif conventions.meaning == "distances":
        # The score's logit is ln(d / unit), so the calibration grid is even in ratios of distance.
        distances = add("Relu", add("Div", maps, np.float32(unit)))
        probabilities = add("Div", distances, add("Add", distances, np.float32(1)))
    each = [add("Gather", probabilities, i, axis=1) for i in defects]
    shares = exclusive and conventions.meaning != "distances"
    scores = reduce(partial(add, "Add" if shares else "Max"), each)
    guard_scores(graph, scores, [maps])
    if len(defects) > 1:
        add("Gather", maps, defects, axis=1, to_name="classes")
    return len(defects)
