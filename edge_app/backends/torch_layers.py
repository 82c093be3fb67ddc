"""The ONNX operators that are a network's layers, written as `torch_operators` describes."""

import math
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn import functional

Setting = Annotated[Any, "known when the graph is loaded"]
Ints = list[int] | tuple[int, ...]


def require(supported: object, what: str) -> None:
    if not supported:
        raise NotImplementedError(f"{what} is not supported")


def _window_padding(x: Tensor, pads: Ints, auto_pad: str, fill: float) -> tuple[Tensor, Ints]:
    """torch's windows pad both sides alike, so uneven padding is added beforehand."""
    require(x.dim() == 4, "a window that is not 2-D")
    require(auto_pad in ("NOTSET", "VALID"), f"auto_pad {auto_pad}")
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, (top, left)
    return functional.pad(x, (left, right, top, bottom), value=fill), (0, 0)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    dilations: Ints = (1, 1),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Tensor:
    x, padding = _window_padding(x, pads, auto_pad, 0)
    return functional.conv2d(x, weight, bias, strides, padding, dilations, group)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    output_padding: Ints = (0, 0),
    dilations: Ints = (1, 1),
    group: int = 1,
    auto_pad: str = "NOTSET",
) -> Tensor:
    require(pads[:2] == pads[2:], "uneven padding")
    x, padding = _window_padding(x, pads, auto_pad, 0)
    return functional.conv_transpose2d(
        x, weight, bias, strides, padding, output_padding, group, dilations
    )


def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    dilations: Ints = (1, 1),
    ceil_mode: int = 0,
    auto_pad: str = "NOTSET",
    storage_order: int = 0,
) -> Tensor:
    x, padding = _window_padding(x, pads, auto_pad, -math.inf)
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, bool(ceil_mode))


def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    auto_pad: str = "NOTSET",
) -> Tensor:
    require(count_include_pad or pads[:2] == pads[2:], "uneven padding that is not counted")
    x, padding = _window_padding(x, pads, auto_pad, 0)
    return functional.avg_pool2d(
        x, kernel_shape, strides, padding, bool(ceil_mode), bool(count_include_pad)
    )


def resize(
    x: Tensor,
    roi: Setting = None,
    scales: Setting = None,
    sizes: Setting = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    **cubic_and_others: Any,
) -> Tensor:
    for name in ("antialias", "axes"):
        require(not cubic_and_others.get(name), name)
    exact = sizes or [scale * side for scale, side in zip(scales, x.shape, strict=True)]
    size = [math.floor(side) for side in exact]
    require(x.dim() == 4 and size[:2] == list(x.shape[:2]), "resizing other than rows and columns")
    target = {"size": size[2:]} if sizes else {"scale_factor": scales[2:]}
    grid = coordinate_transformation_mode.removeprefix("pytorch_")
    if (mode, grid, nearest_mode) == ("nearest", "asymmetric", "floor"):
        return functional.interpolate(x, **target)
    whole = all(new % old == 0 for new, old in zip(exact, x.shape, strict=True))
    if (mode, grid) == ("nearest", "half_pixel") and whole and nearest_mode.startswith("round"):
        return functional.interpolate(x, **target)
    require(mode == "linear" and grid in ("half_pixel", "align_corners"), f"{mode} on {grid}")
    require(grid == "half_pixel" or exact == size, "align_corners at a fractional size")
    return functional.interpolate(
        x, **target, mode="bilinear", align_corners=grid == "align_corners"
    )


def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    require(not training_mode, "training mode")
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.T if transA else a, b.T if transB else b
    return a @ b * alpha if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)
