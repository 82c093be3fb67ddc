"""A labelled set as every reader gives it. Pixels and labels stay on disk until `Sample.load`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from calibration_tool.labels.options import DrawnOn
from calibration_tool.labels.orientation import lay_labels
from edge_app.inspection.regions import Regions, bounding_box
from edge_app.system.errors import LineguardError
from edge_app.system.images import read_image

IGNORE = 255
Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Instance:
    """One defect. Only the inside of its box is held, since a frame may have hundreds."""

    label: int
    box: tuple[int, int, int, int]  # x, y, width, height
    crop: np.ndarray  # bool (box height, box width)

    @property
    def slices(self) -> tuple[slice, slice]:
        x, y, width, height = self.box
        return slice(y, y + height), slice(x, x + width)

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """The defect as a boolean image of a frame's shape."""
        whole = np.zeros(shape[:2], bool)
        whole[self.slices] = self.crop
        return whole


@dataclass(frozen=True, eq=False)
class Labelled:
    pixels: np.ndarray  # as `read_image` gives them
    # uint8 (height, width): 0 sound, 1.. a class, IGNORE. Of two overlapping defects, the smaller.
    labels: np.ndarray
    drawn: tuple[Instance, ...] | None = None  # None where the format has no instances

    @property
    def defects(self) -> np.ndarray:
        return (self.labels != 0) & (self.labels != IGNORE)

    def instances(self) -> tuple[Instance, ...]:
        """As drawn, overlaps included. From masks: the connected regions of each class."""
        if self.drawn is not None:
            return self.drawn
        found = []
        for label in np.unique(self.labels[self.defects]).tolist():
            mask = self.labels == label
            left, top, across, down = bounding_box(mask)
            regions = Regions(mask[top : top + down, left : left + across])
            for number, (x, y, width, height) in enumerate(regions.boxes().tolist(), 1):
                crop = regions.numbers[y : y + height, x : x + width] == number
                found.append(Instance(label, (left + x, top + y, width, height), crop))
        return tuple(found)


class Canvas(Protocol):
    """Settles how labels lie on their image."""

    def __call__(self, declared: Size | None, drawn_on: DrawnOn | None) -> tuple[Size, int]:
        """From what the labels state: the size to draw at, and the EXIF turn to apply then."""


class Annotation(Protocol):
    """One image's labels, not yet drawn."""

    def draw(
        self, canvas: Canvas, ids: Mapping[str, int]
    ) -> tuple[np.ndarray, tuple[Instance, ...] | None]: ...


@dataclass(frozen=True, eq=False)
class Sample:
    name: str  # unique in its set: the image's path below the images' folder
    path: Path
    group: str  # its own name, where the set has no groups
    annotation: Annotation | None = field(default=None, repr=False)  # None: defect-free
    class_ids: Mapping[str, int] = field(default_factory=dict, repr=False)
    drawn_on: DrawnOn | None = field(default=None, repr=False)

    def load(self) -> Labelled:
        """Raises NotInspected for an unreadable image, LineguardError for labels that misfit."""
        pixels = read_image(self.path)
        if self.annotation is None:
            return Labelled(pixels, np.zeros(pixels.shape[:2], np.uint8), ())

        def canvas(declared: Size | None, drawn_on: DrawnOn | None) -> tuple[Size, int]:
            size = pixels.shape[1], pixels.shape[0]
            return lay_labels(self.path, size, declared, drawn_on or self.drawn_on)

        try:
            return Labelled(pixels, *self.annotation.draw(canvas, self.class_ids))
        except LineguardError as error:
            raise LineguardError(f"{self.name}: {error}") from error


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    image_folder: Path
    format: str
    samples: tuple[Sample, ...]  # in order of name
    classes: tuple[str, ...]  # label k is classes[k - 1]
    boxes: bool = False  # some labels are boxes, so "defect pixels" take in sound ones
    grouped: bool = False  # groups came from a CSV or a pattern
    independent_images: bool = False  # the user said that each image is its own part
    skipped: tuple[str, ...] = ()  # unlabelled images, left out on request
    missing: tuple[str, ...] = ()  # images that have labels but are absent, left out on request
    chosen_by_score: Path | None = None  # the file that says so of some of its images

    @property
    def groups(self) -> list[str]:
        """Each sample's group."""
        return [sample.group for sample in self.samples]

    def require_groups(self) -> None:
        if not (self.grouped or self.independent_images):
            raise LineguardError(
                f"{self.path} does not say which images show the same part or coil, and counting "
                "them as independent would overstate the evidence. Add a groups.csv with the "
                "columns image and group, or pass --group-pattern. If every image shows a "
                "different part, pass --independent-images."
            )

    def refuse_chosen_by_score(self) -> None:
        if self.chosen_by_score:
            raise LineguardError(
                f"These images were chosen by their scores, as {self.chosen_by_score} says, so "
                "they are no random sample of the line. They may train a model, but cannot "
                "calibrate or test one. `lineguard sample export` gives a random sample."
            )

    def with_groups(self, groups: Sequence[str]) -> "Dataset":
        pairs = zip(self.samples, groups, strict=True)
        return replace(self, samples=tuple(replace(s, group=group) for s, group in pairs))

    def only(self, groups: Iterable[str]) -> "Dataset":
        wanted = set(groups)
        return replace(self, samples=tuple(s for s in self.samples if s.group in wanted))
