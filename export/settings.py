"""Export's defaults: how a frame is tiled, and how large the instance heads' budgets are."""

import math
from dataclasses import dataclass
from typing import Literal

from torchvision.models.detection import MaskRCNN

from edge_app.bundle import Budgets
from edge_app.errors import LineguardError
from edge_app.preprocessing import Preprocessing, Region, even_tile
from export.graph import network_input
from training.checkpoint import Checkpoint
from training.network import NativeSize

_BUDGETS_AT_200_SQUARE = 500, 96, 12
_LARGEST_TILE = 1 << 19  # pixels
_LARGEST_SIDE = 576


def default_budgets(network: MaskRCNN, tile: tuple[int, int]) -> Budgets:
    """Budgets grow with the tile's side, and never past the source model's own."""
    growth = max(math.sqrt(tile[0] * tile[1]) / 200, 1)
    own = (
        network.rpn.pre_nms_top_n(),
        network.rpn.post_nms_top_n(),
        network.roi_heads.detections_per_img,
    )
    candidates, proposals, detections = (
        min(round(base * growth), limit, 3840)
        for base, limit in zip(_BUDGETS_AT_200_SQUARE, own, strict=True)
    )
    return Budgets(candidates=candidates, proposals=proposals, detections=detections)


@dataclass(frozen=True)
class Framing:
    """What the user said about the camera's frames. None leaves it to the checkpoint."""

    frame_size: tuple[int, int] | Literal["any"] | None = None
    tile: tuple[int, int] | None = None
    region: Region | None = None
    bit_depth: int | None = None
    bayer: str | None = None


def choose_preprocessing(checkpoint: Checkpoint, framing: Framing) -> Preprocessing:
    """Keep the scale that the model was trained at, and tile frames that are too large for it."""
    trained = checkpoint.preprocessing
    if trained is None and framing.frame_size is None:
        raise LineguardError(
            "This checkpoint does not say what frames it is for. Give --frame-size WxH, "
            "or --frame-size any where sizes vary."
        )
    grey = len(checkpoint.network.transform.image_mean) == 1
    base = trained or Preprocessing(
        frame_size=None, input_size=(1, 1), colour="grey" if grey else "rgb"
    )
    given = {key: value for key, value in vars(framing).items() if value is not None}
    fields = {**dict(base), **given}
    tile = fields.pop("tile", None)
    if fields["frame_size"] == "any":
        fields["frame_size"] = None
    region = fields["region"]
    area = (region.width, region.height) if region else fields["frame_size"]
    if tile:
        fields["input_size"] = tile
    elif area and base.fit == "tile":
        scaled = round(area[0] * base.scale), round(area[1] * base.scale)
        fields["input_size"] = _tile_for(checkpoint.network, scaled, base.overlap)
    elif trained is None:
        fields["input_size"] = (checkpoint.network.transform.min_size[-1],) * 2
    return Preprocessing(**fields)


def _tile_for(network: MaskRCNN, area: tuple[int, int], overlap: int) -> tuple[int, int]:
    transform = network.transform
    if isinstance(transform, NativeSize):
        height = even_tile(area, (area[0], _LARGEST_SIDE), overlap)[1]
        width = even_tile(area, (_LARGEST_TILE // height, height), overlap)[0]
        # Whole cells of the dense head, which spares enlarging its map inside the graph.
        return width + -width % 4, height + -height % 4
    if network_input(network, area).image_sizes[0][0] > area[1] / 2:
        return area
    # The network's transform would halve the frame or worse, and small defects would vanish.
    short, long = transform.min_size[-1], transform.max_size
    return even_tile(area, (long, short) if area[0] >= area[1] else (short, long), overlap)
