"""From a camera's frame to the network's tiles, and from their scores back to the frame.

Training, calibration and the station all go through here. Sizes are (width, height).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from edge_app.model.enlarging import enlarge
from edge_app.model.strip import Edges, Strip
from edge_app.system.documents import Document
from edge_app.system.errors import LineguardError, NotInspected, Reason
from edge_app.system.images import MAX_PIXELS
from edge_app.system.lazy import lazy

Size = tuple[PositiveInt, PositiveInt]

# OpenCV's two-letter names start from the second row and column of the sensor.
_DEMOSAIC = {
    "RGGB": cv2.COLOR_BayerBG2BGR,
    "BGGR": cv2.COLOR_BayerRG2BGR,
    "GRBG": cv2.COLOR_BayerGB2BGR,
    "GBRG": cv2.COLOR_BayerGR2BGR,
}


def parse_size(text: str) -> tuple[int, int]:
    """Read `1600x256` as (1600, 256)."""
    parts = [part.strip() for part in text.lower().replace("×", "x").split("x")]
    if len(parts) != 2 or not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise LineguardError(f"'{text}' is not a size. Give width and height, as in 1600x256.")
    width, height = map(int, parts)
    if width * height > MAX_PIXELS:
        raise LineguardError(f"{text} is above the limit of {MAX_PIXELS:,} pixels a frame.")
    return width, height


class Region(Document):
    x: NonNegativeInt
    y: NonNegativeInt
    width: PositiveInt
    height: PositiveInt

    @classmethod
    def parse(cls, text: str) -> "Region":
        """Read `X,Y,WIDTH,HEIGHT`."""
        parts = text.replace(",", " ").split()
        if len(parts) != 4 or not all(part.isdecimal() for part in parts):
            raise LineguardError(f"'{text}' is not a region. Give X,Y,WIDTH,HEIGHT in pixels.")
        x, y, width, height = map(int, parts)
        return cls(x=x, y=y, width=width, height=height)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


@dataclass(frozen=True)
class Tile:
    """`source` is what the network sees; `owned` is the part of it whose scores are kept."""

    source: tuple[slice, slice]
    owned: tuple[slice, slice]

    @lazy
    def owned_in_tile(self) -> tuple[slice, slice]:
        rows, columns = (
            slice(own.start - source.start, own.stop - source.start)
            for own, source in zip(self.owned, self.source, strict=True)
        )
        return rows, columns


@dataclass(frozen=True)
class Layout:
    """Where the tiles of one frame lie. Tiles are placed in the region after it is scaled."""

    frame_size: tuple[int, int]
    region: Region
    scaled_size: tuple[int, int]
    input_size: tuple[int, int]
    tiles: tuple[Tile, ...]
    strip: Strip | None = None  # where the bundle finds edges

    @property
    def surface(self) -> Region:
        """The region, less any column with background or a margin in it."""
        if self.strip is None:
            return self.region
        start, stop = self.strip.columns.start, self.strip.columns.stop
        return self.region.model_copy(update={"x": self.region.x + start, "width": stop - start})

    @property
    def edges(self) -> tuple[float, float] | None:
        """The strip's left and right edge, in the frame's pixels."""
        if self.strip is None:
            return None
        return self.region.x + self.strip.edges[0], self.region.x + self.strip.edges[1]

    def cut(self, image: np.ndarray) -> list[np.ndarray]:
        """Cut a converted region into uint8 (1, height, width, channels) network inputs."""
        image = resize(self.strip.fill(image) if self.strip else image, self.scaled_size)
        width, height = self.input_size
        right, bottom = width - image.shape[1], height - image.shape[0]
        if right > 0 or bottom > 0:
            image = cv2.copyMakeBorder(
                image, 0, max(bottom, 0), 0, max(right, 0), cv2.BORDER_REFLECT
            )
        return [
            np.ascontiguousarray(image[tile.source]).reshape(1, height, width, -1)
            for tile in self.tiles
        ]

    def stitch(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """Join the tiles' score maps into one at the frame's size, 0 where nothing is inspected."""
        if len(maps) == 1:
            joined = resize(maps[0], self.input_size)[self.tiles[0].owned]
        else:
            joined = np.empty(self.scaled_size[::-1], np.float32)
            for tile, scores in zip(self.tiles, maps, strict=True):
                joined[tile.owned] = resize(scores, self.input_size)[tile.owned_in_tile]
        joined = resize(joined, (self.region.width, self.region.height))
        if self.strip:
            joined = self.strip.mask(joined)
        if joined.shape[::-1] == self.frame_size:
            return joined
        whole = np.zeros(self.frame_size[::-1], np.float32)
        whole[self.region.slices] = joined
        return whole

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tile that owns each x, y of the region, and the same point in that tile's pixels."""
        region = self.region
        points = (points - (region.x, region.y)) * self.scaled_size / (region.width, region.height)
        corners, ends = self._corners
        owners = (points[:, None] < ends).all(2).argmax(1)
        return owners, points - corners[owners]

    @lazy
    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The x, y at which each tile begins, and at which what it owns ends."""
        corners = np.array([[t.source[1].start, t.source[0].start] for t in self.tiles])
        return corners, np.array([[t.owned[1].stop, t.owned[0].stop] for t in self.tiles])


class Preprocessing(Document):
    """All that happens to a frame before the graph. λ̂ is bound to it."""

    frame_size: Size | None  # None where sizes vary
    input_size: Size  # the graph's input: one tile
    colour: Literal["grey", "rgb"] = "rgb"  # what the graph takes, whatever the camera gives
    bit_depth: Literal[8, 10, 12, 16] = 8
    bayer: Literal["RGGB", "BGGR", "GRBG", "GBRG"] | None = None
    region: Region | None = None
    fit: Literal["tile", "stretch"] = "tile"
    scale: float = Field(1.0, gt=0, le=8)  # applied before tiling
    overlap: NonNegativeInt = 32
    most_shrink: float | None = Field(None, ge=1)  # of either side, when a frame is stretched
    edges: Edges | None = None  # of a strip, found in each frame

    @model_validator(mode="after")
    def _fits(self) -> "Preprocessing":
        if self.frame_size:
            try:
                self.layout(self.frame_size)
            except NotInspected as error:
                raise ValueError(error.detail) from error
        return self

    @property
    def channels(self) -> int:
        return 1 if self.colour == "grey" else 3

    @property
    def tile_count(self) -> int:
        """In a frame, or 1 where frames have no one size."""
        return len(self.layout(self.frame_size).tiles) if self.frame_size else 1

    def layout(self, frame_size: tuple[int, int]) -> Layout:
        return _layout(self, frame_size)

    def convert(self, pixels: np.ndarray) -> np.ndarray:
        """The frame's region as 8-bit grey (height, width) or RGB (height, width, 3)."""
        if pixels.shape[2:] == (1,):
            pixels = pixels[..., 0]
        if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
            raise NotInspected(Reason.WRONG_FORMAT, f"pixels of shape {pixels.shape} are no image")
        region = self.layout((pixels.shape[1], pixels.shape[0])).region
        pixels = self._to_8_bits(pixels)
        if self.bayer:
            if pixels.ndim == 3:
                raise NotInspected(Reason.WRONG_FORMAT, "expected a raw Bayer frame, got colour")
            pixels = cv2.cvtColor(pixels, _DEMOSAIC[self.bayer])
        pixels = pixels[region.slices]
        if self.colour == "grey":
            return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)

    def _to_8_bits(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype != (np.uint8 if self.bit_depth == 8 else np.uint16):
            raise NotInspected(
                Reason.WRONG_FORMAT,
                f"the pixels are {pixels.dtype} but {self.bit_depth}-bit frames are expected "
                "(--bit-depth states the camera's depth)",
            )
        if self.bit_depth == 8:
            return pixels
        if self.bit_depth < 16 and int(pixels.max()) >> self.bit_depth:
            raise NotInspected(
                Reason.WRONG_FORMAT, f"a pixel of {pixels.max()} does not fit {self.bit_depth} bits"
            )
        return (pixels >> (self.bit_depth - 8)).astype(np.uint8)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shrink by averaging, so that a thin scratch is dimmed but never skipped."""
    height, width = image.shape[:2]
    # In two steps, since OpenCV stops averaging as soon as either axis grows.
    shrunk = min(width, size[0]), min(height, size[1])
    if shrunk != (width, height):
        image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk == size:
        return image
    if image.dtype == np.float32 and image.ndim == 2:
        return enlarge(image, size)
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def even_tile(size: tuple[int, int], largest: tuple[int, int], overlap: int) -> tuple[int, int]:
    """The smallest tile that covers `size` in as few tiles as `largest` would."""

    def side(length: int, most: int) -> int:
        count = _count(length, most, overlap)
        return length if count == 1 else math.ceil((length + (count - 1) * overlap) / count)

    return side(size[0], largest[0]), side(size[1], largest[1])


def _count(length: int, tile: int, overlap: int) -> int:
    if length <= tile:
        return 1
    if overlap * 2 > tile:
        raise NotInspected(Reason.WRONG_SIZE, f"tiles of {tile} pixels cannot overlap by {overlap}")
    return math.ceil((length - overlap) / (tile - overlap))


def _spans(length: int, tile: int, overlap: int) -> list[tuple[slice, slice]]:
    """Evenly spaced (source, owned) spans along one axis. Neighbours meet mid-overlap."""
    starts = (
        np.linspace(0, max(length - tile, 0), _count(length, tile, overlap)).round().astype(int)
    )
    seams = [0, *((starts[:-1] + tile + starts[1:]) // 2).tolist(), length]
    return [
        (slice(start, start + tile), slice(seams[i], seams[i + 1]))
        for i, start in enumerate(starts.tolist())
    ]


@lru_cache(maxsize=256)
def _layout(settings: Preprocessing, frame_size: tuple[int, int]) -> Layout:
    width, height = frame_size
    if settings.frame_size not in (None, frame_size):
        expected = "×".join(map(str, settings.frame_size or ()))
        raise NotInspected(Reason.WRONG_SIZE, f"the frame is {width}×{height}, not {expected}")
    if width * height > MAX_PIXELS:
        raise NotInspected(Reason.WRONG_SIZE, f"the frame has over {MAX_PIXELS:,} pixels")
    region = settings.region or Region(x=0, y=0, width=width, height=height)
    if region.x + region.width > width or region.y + region.height > height:
        raise NotInspected(
            Reason.WRONG_SIZE, f"the region reaches outside a {width}×{height} frame"
        )
    scaled = settings.input_size
    if settings.fit == "tile":
        scaled = (
            max(round(region.width * settings.scale), 1),
            max(round(region.height * settings.scale), 1),
        )
    elif (most := settings.most_shrink) and (
        region.width > most * scaled[0] or region.height > most * scaled[1]
    ):
        raise NotInspected(
            Reason.WRONG_SIZE,
            f"a {width}×{height} frame would shrink over {most:g} times to the model's "
            f"{scaled[0]}×{scaled[1]}, hiding small defects (export with its --frame-size)",
        )
    tiles = tuple(
        Tile((rows, columns), (own_rows, own_columns))
        for rows, own_rows in _spans(scaled[1], settings.input_size[1], settings.overlap)
        for columns, own_columns in _spans(scaled[0], settings.input_size[0], settings.overlap)
    )
    return Layout(frame_size, region, scaled, settings.input_size, tiles)
