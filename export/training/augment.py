"""Random crops of examples, and the changes of shape and light that they undergo."""

import math

import cv2
import numpy as np

from export.training.examples import Example, defects_of, resize_marks

Crop = tuple[np.ndarray, np.ndarray]  # a float32 image from 0 to 255, and its marks

_ZOOM = 0.25  # each of these is the largest natural logarithm of a factor
_LIGHT = 0.5
_CONTRAST = 0.35
_SHARPNESS = 0.6
_GAMMA = 0.35
_ON_POINT = 0.7  # the share of an example's crops that are sure to show one of its points
_PASTED = 1 << 15  # sets a pasted instance's marks apart from those already there


def _factor(random: np.random.Generator, spread: float) -> float:
    return math.exp(random.uniform(-spread, spread))


def _window(
    example: Example, shape: tuple[float, float], random: np.random.Generator
) -> tuple[slice, slice]:
    """At most `shape` rows and columns, moved inside the frame so that its edges are often seen."""
    sides = np.array(example.marks.shape)
    extent = np.clip(np.round(shape), 1, sides).astype(int)
    point = random.random(2) * sides
    if len(example.points) and random.random() < _ON_POINT:
        point = example.points[random.integers(len(example.points))]
    top, left = np.clip(point - random.uniform(0.1, 0.9, 2) * extent, 0, sides - extent).astype(int)
    return slice(top, top + extent[0]), slice(left, left + extent[1])


def flipped_crop(example: Example, size: tuple[int, int], random: np.random.Generator) -> Crop:
    """A crop of at most (width, height), mirrored half of the time."""
    window = _window(example, size[::-1], random)
    step = random.choice([1, -1])
    return example.image[window][:, ::step].astype(np.float32), example.marks[window][:, ::step]


def warped_crop(example: Example, size: tuple[int, int], random: np.random.Generator) -> Crop:
    """A crop of at most (width, height): zoomed, stretched, mirrored and turned."""
    turned = random.random() < 0.5
    limit = np.array(size if turned else size[::-1])
    if random.random() < 0.25:
        # A tile's sides are padded to a multiple of the stride, so crops must show that too.
        limit = np.maximum(limit - random.integers(16, size=2), 1)
    stretch = _factor(random, _ZOOM / 2)
    zoom = _factor(random, _ZOOM) * np.array([stretch, 1 / stretch])
    window = _window(example, tuple(limit / zoom), random)
    marks = example.marks[window]
    height, width = np.clip(np.round(marks.shape * zoom), 1, limit).astype(int).tolist()
    flips = np.s_[:: random.choice([1, -1]), :: random.choice([1, -1])]
    image = cv2.resize(example.image[window], (width, height))[flips]
    marks = resize_marks(marks, (width, height))[flips]
    if turned:
        image, marks = image.swapaxes(0, 1), marks.T
    return image.astype(np.float32, order="C"), marks.copy()


def paste_defects(source: Crop, target: Crop, random: np.random.Generator) -> None:
    """Blend one crop's defects into another, at its brightness and often fainter than they were."""
    shared = tuple(map(slice, np.minimum(source[1].shape, target[1].shape)))
    (image, marks), (onto, onto_marks) = ((a[shared], b[shared]) for a, b in (source, target))
    defects = defects_of(marks)
    grown = cv2.dilate(defects.view(np.uint8), np.ones((7, 7), np.uint8))
    ring = cv2.dilate(grown, np.ones((9, 9), np.uint8)) > grown
    if not ring.any() or defects.mean() > 0.7:
        return
    gain = (onto[ring].mean(0) + 1) / (image[ring].mean(0) + 1)
    opacity = cv2.blur(grown.astype(np.float32), (7, 7)) * random.uniform(0.5, 1)
    onto += _for_channels(opacity, onto) * (image * gain - onto)
    onto_marks[defects] = marks[defects] | _PASTED


def relight(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Vary sharpness, gamma, contrast, uneven light and noise. Hue is left alone."""
    smooth = cv2.blur(image, (5, 5))
    image = smooth + (image - smooth) * _factor(random, _SHARPNESS)
    image = 255 * (image.clip(1, 255) / 255) ** _factor(random, _GAMMA)
    mean = image.mean()
    image = (image - mean) * _factor(random, _CONTRAST) + mean
    light = _factor(random, _LIGHT) * np.exp(random.normal(0, _LIGHT / 4, (3, 3)))
    image *= _for_channels(cv2.resize(light.astype(np.float32), image.shape[1::-1]), image)
    if random.random() < 0.3:
        image += random.standard_normal(image.shape, np.float32) * random.uniform(0, 5)
    return image.clip(0, 255)


def _for_channels(plane: np.ndarray, image: np.ndarray) -> np.ndarray:
    return plane if image.ndim == 2 else plane[..., None]
