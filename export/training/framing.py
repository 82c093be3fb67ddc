"""How frames reach a network: the size of its tiles, and the preprocessing for a labelled set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.image_list import ImageList

from edge_app.model.preprocessing import Preprocessing, even_tile
from export.camera import Camera
from export.training.network import NativeSize

# In pixels: a power of two and room for overlaps, so that a camera's usual sizes take 2, 4 or 8
# tiles, which cores share evenly, and not 3, 5 or 10.
_LARGEST_TILE = 9 << 16
_LARGEST_SIDE = 576
_MOST_SHRINK = 2.5  # along either side


def network_input(network: MaskRCNN, size: tuple[int, int]) -> ImageList:
    """A blank tile of (width, height), resized and padded by the network's own transform."""
    channels = len(network.transform.image_mean)
    return network.transform([torch.zeros(channels, size[1], size[0])])[0]


def tile_for(network: MaskRCNN, area: tuple[int, int], overlap: int) -> tuple[int, int]:
    """The tile that covers a scaled region of (width, height)."""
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


def shrinks_far(areas: ArrayLike, size: ArrayLike) -> bool:
    """Whether stretching any (width, height) of `areas` to `size` would lose small defects."""
    return bool(np.divide(areas, size).max() > _MOST_SHRINK)


def preprocessing_for(
    network: MaskRCNN,
    frame_sizes: Sequence[tuple[int, int]],
    camera: Camera,
    earlier: Preprocessing | None = None,
) -> Preprocessing:
    """Tile frames at their own scale; stretch small ones of varying size to their usual size."""
    only_size = frame_sizes[0] if len(set(frame_sizes)) == 1 else None
    draft = replace(camera.over(earlier, len(network.transform.image_mean)), frame_size=only_size)
    areas = np.array([draft.area] if draft.area else frame_sizes) * draft.settings.scale
    usual = np.median(areas, 0)
    vary = len(np.unique(areas, axis=0)) > 1
    stretches = vary and not shrinks_far(areas, usual) and usual.prod() <= _LARGEST_TILE
    if draft.fit == "stretch" or (draft.fit is None and stretches):
        width, height = (max(round(side / 16), 2) * 16 for side in usual)
        return draft.finish((width, height), "stretch")
    area = round(usual[0]), round(usual[1])
    return draft.finish(tile_for(network, area, draft.settings.overlap), "tile")
