"""A labelled set made ready to train on: surveyed, converted and scaled."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from calibration_tool.labels import IGNORE, Dataset, Sample, fingerprint
from calibration_tool.labels.files import in_parallel
from edge_app.model.preprocessing import Preprocessing, Region, resize
from edge_app.system.cache import cache_folder
from edge_app.system.errors import LineguardError, NotInspected
from edge_app.system.images import image_hash

SOUND = 0  # the kind of a frame with no defect
_POINTS = 256


@dataclass(frozen=True)
class Surveyed:
    sample: Sample
    hash: str
    fingerprint: str  # which its altered copies share
    size: tuple[int, int]
    grey: bool
    kinds: frozenset[int]  # its defects' classes, or SOUND alone
    chosen_by_score: bool = False

    @property
    def defective(self) -> bool:
        return SOUND not in self.kinds


@dataclass(frozen=True, eq=False)
class Example:
    """One frame's region, at the scale at which the network sees it.

    `marks` is uint16: the low byte is the label, and the high byte tells instances apart.
    """

    image: np.ndarray
    marks: np.ndarray
    points: np.ndarray  # (row, column) of some defect pixels, or of a false alarm
    defect_area: int


def labels_of(marks: np.ndarray) -> np.ndarray:
    return marks.astype(np.uint8)


def defects_of(marks: np.ndarray) -> np.ndarray:
    return (marks != 0) & (marks != IGNORE)


def survey(dataset: Dataset, region: Region | None = None) -> list[Surveyed]:
    """A frame whose defects all lie outside the inspected region is sound."""
    seen = region.slices if region else np.s_[:, :]

    def look(sample: Sample) -> Surveyed:
        labelled = sample.load()
        pixels = labelled.pixels
        grey = pixels.ndim == 2 or bool((pixels == pixels[..., :1]).all())
        size = pixels.shape[1], pixels.shape[0]
        defects = labelled.labels[seen][labelled.defects[seen]]
        kinds = frozenset(np.unique(defects).tolist() or [SOUND])
        chosen = bool(dataset.chosen_by_score)
        identity = image_hash(pixels), fingerprint(pixels, sample.name)
        return Surveyed(sample, *identity, size, grey, kinds, chosen)

    return list(in_parallel(look, dataset.samples))


def convert(sample: Sample, pixels: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    try:
        return preprocessing.convert(pixels)
    except NotInspected as error:
        raise LineguardError(f"{sample.name}: {error}.") from error


def prepare(samples: Sequence[Sample], preprocessing: Preprocessing) -> list[Example]:
    """The pixels go to a temporary file and are mapped, so a set may be larger than memory."""
    folder = cache_folder("training")
    folder.mkdir(parents=True, exist_ok=True)
    places = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for example in in_parallel(lambda sample: _prepare(sample, preprocessing), samples):
            places.append((file.tell(), example.image.shape, example.points, example.defect_area))
            file.write(example.marks.tobytes() + example.image.tobytes())
            file.write(bytes(example.image.size % 2))  # keeps the next marks aligned
        file.flush()
        store = np.memmap(file, mode="r")
    examples = []
    for start, shape, points, area in places:
        marks = np.ndarray(shape[:2], np.uint16, store, start)
        image = np.ndarray(shape, np.uint8, store, start + marks.nbytes)
        examples.append(Example(image, marks, points, area))
    return examples


def resize_marks(marks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(marks, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _prepare(sample: Sample, preprocessing: Preprocessing) -> Example:
    labelled = sample.load()
    image = convert(sample, labelled.pixels, preprocessing)
    layout = preprocessing.layout((labelled.labels.shape[1], labelled.labels.shape[0]))
    marks = labelled.labels.astype(np.uint16)
    for number, instance in enumerate(labelled.instances()):
        window = marks[instance.slices]
        window[instance.crop & (window == instance.label)] += (number % 127 + 1) << 8
    marks = resize_marks(marks[layout.region.slices], layout.scaled_size)
    points = np.argwhere(defects_of(marks))
    some = points[:: len(points) // _POINTS + 1].copy()
    return Example(resize(image, layout.scaled_size), marks, some, len(points))
