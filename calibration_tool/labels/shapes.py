"""Labels that were drawn as shapes. Pixel (x, y) covers x to x + 1 and y to y + 1, as in COCO."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from calibration_tool.labels.classes import Found
from calibration_tool.labels.dataset import IGNORE, Canvas, Instance, Size
from calibration_tool.labels.images import Images
from calibration_tool.labels.options import DrawnOn
from calibration_tool.labels.orientation import NO_TURN, turn_upright
from calibration_tool.labels.words import means_background, means_ignore, means_sound, word
from edge_app.inspection.regions import bounding_box
from edge_app.outputs.sampling.handover import DEFECT_FREE
from edge_app.system.errors import LineguardError

Patch = tuple[int, int, np.ndarray]  # left, top, and a boolean image that may overhang the frame


class Figure(Protocol):
    def patch(self, size: Size) -> Patch: ...


@dataclass(frozen=True, eq=False)
class Outline:
    """A polygon, or with a `width` an open line."""

    points: np.ndarray  # (n, 2)
    width: int = 0
    relative: bool = False  # points are shares of the frame's size
    is_box: bool = False

    def patch(self, size: Size) -> Patch:
        from pycocotools import mask as coco

        points = self.points * size if self.relative else self.points
        if (points < np.negative(size)).any() or (points > np.multiply(size, 2)).any():
            raise LineguardError(f"a shape reaches far outside the image of {size[0]}x{size[1]}.")
        corner = np.floor(points.min(0)).astype(int) - self.width
        points = points - corner
        width, height = (points.max(0).astype(int) + self.width + 1).tolist()
        inside = np.zeros((height, width), np.uint8)
        if not self.width and len(points) > 2:
            (encoded,) = coco.frPyObjects([points.ravel().tolist()], height, width)
            inside[:] = Runs(decode_counts(encoded["counts"].decode())).whole((width, height))
        if not inside.any():  # two points, or a sliver between pixel centres, still mark a defect
            line = np.repeat(points.astype(np.int32), 2, axis=0)
            cv2.polylines(inside, [line], not self.width, 1, max(self.width, 1))
        return int(corner[0]), int(corner[1]), inside.view(bool)


def as_points(numbers: object) -> np.ndarray:
    points = np.array(numbers, float).reshape(-1, 2)
    if not len(points) or not np.isfinite(points).all():
        raise ValueError("a shape has no points, or one that is not a number")
    return points


def rotated(points: np.ndarray, centre: np.ndarray, degrees: float) -> np.ndarray:
    """Points that are given from a centre, turned clockwise about it."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return as_points(points @ [[cos, sin], [-sin, cos]] + centre)


def box(corners: object, degrees: float = 0, relative: bool = False) -> Outline:
    """From two opposite corners, turned clockwise about its centre."""
    first, second = as_points(corners)
    around = (second - first) / 2 * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    return Outline(rotated(around, (first + second) / 2, degrees), 0, relative, is_box=True)


def ellipse(centre: object, radii: object, degrees: float = 0) -> Outline:
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    around = np.stack([np.cos(angles), np.sin(angles)], 1) * as_points(radii)
    return Outline(rotated(around, as_points(centre), degrees))


@dataclass(frozen=True, eq=False)
class Runs:
    """Lengths of sound and defect in turn, down the frame's columns, or along a box's rows."""

    counts: np.ndarray
    size: Size | None = None  # that they fill exactly; None leaves the rest of the frame sound
    corner: tuple[int, int] | None = None  # of the box

    def whole(self, size: Size) -> np.ndarray:
        width, height = size
        rest = width * height - int(self.counts.sum())
        if rest < 0 or (rest and self.size) or ((self.counts < 0) | (self.counts >> 32 > 0)).any():
            raise LineguardError(f"a mask's run lengths do not fit {width}x{height} pixels.")
        defect = np.append(np.arange(len(self.counts)) % 2 == 1, False)
        flat = np.repeat(defect, np.append(self.counts, rest))
        return flat.reshape(height, width) if self.corner else flat.reshape(width, height).T

    def patch(self, size: Size) -> Patch:
        own = self.size or size
        if (own[0] > size[0] or own[1] > size[1]) if self.corner else own != size:
            raise LineguardError(f"a mask is {own[0]}x{own[1]}, on {size[0]}x{size[1]} pixels.")
        return *(self.corner or (0, 0)), self.whole(own)


def decode_counts(text: str) -> np.ndarray:
    """COCO's compressed run lengths. pycocotools would draw damaged ones without a word."""
    counts: list[int] = []
    value = shift = 0
    for code in text.encode("ascii"):
        if not 48 <= code < 112 or shift > 30:
            raise ValueError("a compressed mask is damaged")
        digit = code - 48  # five bits of a signed number, lowest first, and a bit for "more follow"
        value |= (digit & 31) << shift
        shift += 5
        if digit < 32:
            value -= (digit & 16) << (shift - 4)
            counts.append(value + counts[-2] if len(counts) > 2 else value)
            value = shift = 0
    return np.array(counts, np.int64)


@dataclass(frozen=True, eq=False)
class Shape:
    """One defect, in one or more pieces."""

    name: str
    figures: Sequence[Figure]

    def __post_init__(self) -> None:
        if not word(self.name):
            raise ValueError("a shape's class has no name")

    def draw(self, size: Size) -> np.ndarray:
        whole = np.zeros(size[::-1], bool)
        for figure in self.figures:
            left, top, patch = figure.patch(size)
            patch = patch[max(-top, 0) :, max(-left, 0) :]
            target = whole[max(top, 0) :, max(left, 0) :][: patch.shape[0], : patch.shape[1]]
            target |= patch[: target.shape[0], : target.shape[1]]
        return whole


@dataclass(frozen=True, eq=False)
class Drawing:
    """One image's shapes."""

    shapes: Sequence[Shape]
    size: Size | None = None
    drawn_on: DrawnOn | None = None  # where the format settles it
    has_instances: bool = True

    def draw(
        self, canvas: Canvas, ids: Mapping[str, int]
    ) -> tuple[np.ndarray, tuple[Instance, ...] | None]:
        size, turn = canvas(self.size, self.drawn_on)
        labels = turn_upright(np.zeros(size[::-1], np.uint8), turn)
        instances: list[Instance] = []
        for shape in self.shapes:
            whole = shape.draw(size)
            whole = whole if turn == NO_TURN else turn_upright(whole, turn)
            x, y, width, height = bounding_box(whole)
            label = ids[shape.name]
            if not width:
                raise LineguardError(f"a '{shape.name}' is empty or outside the image. Mend it.")
            if label == IGNORE:
                labels[whole] = IGNORE
            elif label == 0:
                # Background cuts a hole in the shapes before it. An `ok` round a part must not.
                for instance in instances if means_background(shape.name) else ():
                    instance.crop[whole[instance.slices]] = False
            else:
                crop = whole[y : y + height, x : x + width].copy()
                instances.append(Instance(label, (x, y, width, height), crop))
        instances = [instance for instance in instances if instance.crop.any()]
        for instance in sorted(instances, key=lambda i: (-int(i.crop.sum()), i.label)):
            labels[instance.slices][instance.crop] = instance.label
        return labels, tuple(instances) if self.has_instances else None


def gather(
    format: str,
    images: Images,
    drawings: Sequence[tuple[str, object, Drawing]],
    listed: Sequence[str] = (),
) -> Found:
    """From (image, label file, drawing) for each labelled image. No shapes means no defects."""
    annotations: dict[str, Drawing | None] = {}
    sources: dict[str, object] = {}
    shapes: list[Shape] = []
    for name, source, drawing in drawings:
        if name in sources:
            raise LineguardError(
                f"{name} is labelled twice, in {sources[name]} and {source}. "
                "Name the one file to read, or remove the other."
            )
        sources[name] = source
        marks = {word(shape.name) == DEFECT_FREE for shape in drawing.shapes}
        if len(marks) == 2:
            raise LineguardError(
                f"{source}: {name} is marked {DEFECT_FREE} but also has labels. Remove one."
            )
        annotations[name] = drawing if marks == {False} else None
        shapes += drawing.shapes if marks == {False} else ()
    defects = (s for s in shapes if not (means_sound(s.name) or means_ignore(s.name)))
    boxes = any(isinstance(f, Outline) and f.is_box for shape in defects for f in shape.figures)
    blank = {name for name, _, drawing in drawings if not drawing.shapes}
    return Found(format, images, annotations, {s.name for s in shapes}, listed, boxes, blank)
