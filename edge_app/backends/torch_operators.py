"""ONNX operators (opsets 13 to 19) as torch functions.

Inputs are positional and attributes are keywords, under ONNX's names and with its defaults.
An input annotated `Setting` must be a constant, and arrives as plain Python numbers. Nothing here
reads a tensor's values on the host, so that all of it can be captured in a CUDA graph.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

from edge_app.backends import torch_layers as layers
from edge_app.backends.torch_layers import Ints, Setting, require

_TYPES: dict[int, torch.dtype] = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}


def _hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return functional.hardsigmoid(x)
    return (x * alpha + beta).clamp(0, 1)


def _clip(x: Tensor, low: Setting = None, high: Setting = None) -> Tensor:
    return x if low is None and high is None else x.clamp(low, high)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The axes were an attribute, and became an input in opset 13 or 18."""

    def operator(
        x: Tensor,
        given: Setting = None,
        *,
        axes: Ints = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        if noop_with_empty_axes and not given:
            return x
        return function(x, tuple(given or axes or range(x.dim())), bool(keepdims)).to(x.dtype)

    return operator


def _top_k(
    x: Tensor, k: Setting, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """Ties go to the lower index, as ONNX says. torch.topk promises no order for them."""
    values, indices = x.sort(dim=axis, descending=bool(largest), stable=True)
    return values.narrow(axis, 0, k[0]), indices.narrow(axis, 0, k[0])


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.dim()
    # Flat, since torch would read an index of no dimensions on the host.
    rows = x[(slice(None),) * axis + (indices.reshape(-1),)]
    return rows.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def _slice(
    x: Tensor, starts: Setting, ends: Setting, axes: Setting = None, steps: Setting = None
) -> Tensor:
    for i, axis in enumerate(axes or range(len(starts))):
        kept = range(x.shape[axis])[starts[i] : ends[i] : steps[i] if steps else 1]
        if kept.step < 0:
            last = x.shape[axis] - 1
            x, kept = x.flip(axis), range(last - kept.start, last - kept.stop, -kept.step)
        x = x[(slice(None),) * (axis % x.dim()) + (slice(kept.start, kept.stop, kept.step),)]
    return x


def _split(
    x: Tensor, sizes: Setting = None, *, axis: int = 0, num_outputs: int = 1
) -> tuple[Tensor, ...]:
    return x.split(sizes, axis) if sizes else x.chunk(num_outputs, axis)


def _pad(x: Tensor, pads: Setting, value: Setting = None, *, mode: str = "constant") -> Tensor:
    widths = [pads[axis + end] for axis in reversed(range(x.dim())) for end in (0, x.dim())]
    if mode == "constant":
        return functional.pad(x, widths, value=value[0] if isinstance(value, list) else value)
    require(mode in ("reflect", "edge") and x.dim() == 4 and not any(widths[4:]), f"{mode} here")
    return functional.pad(x, widths[:4], "reflect" if mode == "reflect" else "replicate")


def _reshape(x: Tensor, shape: Setting, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(shape)])


def _squeeze(x: Tensor, axes: Setting = None) -> Tensor:
    return x.squeeze(axes) if axes else x.squeeze()


def _unsqueeze(x: Tensor, axes: Setting) -> Tensor:
    return reduce(Tensor.unsqueeze, sorted(axis % (x.dim() + len(axes)) for axis in axes), x)


def _expand(x: Tensor, shape: Setting) -> Tensor:
    return x.expand(torch.broadcast_shapes(x.shape, shape))


def _tile(x: Tensor, repeats: Setting) -> Tensor:
    return x.repeat(repeats)


def _constant_of_shape(shape: Setting, *, value: Tensor | None = None) -> Tensor:
    return torch.zeros(shape) if value is None else value.reshape(()).expand(shape).clone()


def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _cast(x: Tensor, *, to: int, saturate: int = 1) -> Tensor:
    require(to in _TYPES, f"the type {TensorProto.DataType.Name(to)}")
    return x.to(_TYPES[to])


_PLAIN = {
    "Abs": torch.abs, "Add": torch.add, "And": torch.logical_and, "Ceil": torch.ceil,
    "Equal": torch.eq, "Erf": torch.erf, "Exp": torch.exp, "Floor": torch.floor,
    "Greater": torch.gt, "GreaterOrEqual": torch.ge, "HardSwish": functional.hardswish,
    "Less": torch.lt, "LessOrEqual": torch.le, "Log": torch.log, "MatMul": torch.matmul,
    "Mul": torch.mul, "Neg": torch.neg, "Not": torch.logical_not, "Or": torch.logical_or,
    "Reciprocal": torch.reciprocal, "Relu": torch.relu, "Round": torch.round,
    "Sigmoid": torch.sigmoid, "Softplus": functional.softplus, "Sqrt": torch.sqrt,
    "Sub": torch.sub, "Tanh": torch.tanh, "Where": torch.where,
}  # fmt: skip

OPERATORS: dict[str, Callable[..., Any]] = {
    **_PLAIN,  # type: ignore[dict-item]
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": lambda *xs, axis: torch.cat(xs, axis),
    "Constant": lambda *, value: value,
    "ConstantOfShape": _constant_of_shape,
    "Conv": layers.conv,
    "ConvTranspose": layers.conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Elu": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "Expand": _expand,
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gemm": layers.gemm,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.dim())), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(tuple(range(2, x.dim())), keepdim=True),
    "HardSigmoid": _hard_sigmoid,
    "Identity": lambda x: x,
    "InstanceNormalization": lambda x, scale, bias, *, epsilon=1e-5: functional.group_norm(
        x, x.shape[1], scale, bias, epsilon
    ),
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "Max": lambda *xs: reduce(torch.maximum, xs),
    "MaxPool": layers.max_pool,
    "Min": lambda *xs: reduce(torch.minimum, xs),
    "Pad": _pad,
    "Pow": lambda x, exponent: x.pow(exponent).to(x.dtype),
    "PRelu": lambda x, slope: torch.where(x < 0, x * slope, x),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": _reshape,
    "Resize": layers.resize,
    "Shape": lambda x, *, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64),
    "Slice": _slice,
    "Softmax": lambda x, *, axis=-1: x.softmax(axis),
    "Split": _split,
    "Squeeze": _squeeze,
    "Sum": lambda *xs: reduce(torch.add, xs),
    "Tile": _tile,
    "TopK": _top_k,
    "Transpose": lambda x, *, perm=None: x.permute(perm or [*reversed(range(x.dim()))]),
    "Unsqueeze": _unsqueeze,
}
