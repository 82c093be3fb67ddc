"""A frame with its flagged set or its labels drawn on it, for people to look at."""

from collections.abc import Iterable

import cv2
import numpy as np

from edge_app.model.preprocessing import resize

Colour = tuple[int, int, int]  # blue, green, red
FLAGGED: Colour = (0, 94, 255)
LABELLED: Colour = (255, 200, 60)
_MOST_SHRINK = 8  # at once, so that a quarter of one pixel of 255 still averages to 1


def draw_overlay(
    pixels: np.ndarray,
    layers: Iterable[tuple[np.ndarray | None, Colour]],
    max_side: int = 1600,
    bit_depth: int = 16,
) -> np.ndarray:
    """Tint and outline each boolean mask on an 8-bit BGR copy of the frame.

    A large frame is shrunk to `max_side`, and a mask of one pixel still shows.
    `bit_depth` says how to show uint16 pixels.
    """
    height, width = pixels.shape[:2]
    scale = min(max_side / max(width, height), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    image = resize(pixels, size)
    if image.dtype != np.uint8:
        image = cv2.convertScaleAbs(image, alpha=255 / (2**bit_depth - 1))
    image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    for mask, colour in layers:
        if mask is None:
            continue
        shown = _shrunk(mask.astype(np.uint8, order="C"), size)
        tinted = cv2.transform(image, np.c_[0.7 * np.eye(3), np.multiply(colour, 0.3)])
        cv2.copyTo(tinted, shown, image)
        outlines, _ = cv2.findContours(shown, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(image, outlines, -1, colour, 1 + max(size) // 900)
    return image


def _shrunk(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Above 0 wherever the mask is. It is written over."""
    while mask.shape[::-1] != size:
        width, height = np.maximum(size, -(-np.array(mask.shape[::-1]) // _MOST_SHRINK)).tolist()
        mask = resize(cv2.threshold(mask, 0, 255, cv2.THRESH_BINARY, mask)[1], (width, height))
    return mask
