"""What the screen keeps of a frame, and its JPEG."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_app.inspection.overlay import FLAGGED, draw_overlay
from edge_app.inspection.verdicts import Result

PICTURE_SIDE = 1600


@dataclass(frozen=True, eq=False)
class Picture:
    """It may stay up for hours, so it has none of a result's scores, which are far larger."""

    pixels: np.ndarray | None
    defects: np.ndarray | None  # a bit for each pixel

    @classmethod
    def of(cls, result: Result) -> "Picture":
        mask = result.defect_mask if result.verdict.stops else None
        return cls(result.frame.pixels, None if mask is None else np.packbits(mask, axis=1))


def encode_picture(picture: Picture, bit_depth: int) -> bytes | None:
    """A JPEG of the frame with its defects, where the frame can be shown at all."""
    pixels, bits = picture.pixels, picture.defects
    if pixels is None:
        return None
    longest = max(pixels.shape[:2])
    side = longest // math.ceil(longest / PICTURE_SIDE)  # a whole factor is much the quickest
    mask = None if bits is None else np.unpackbits(bits, axis=1, count=pixels.shape[1]).view(bool)
    try:
        return encode_jpeg(draw_overlay(pixels, [(mask, FLAGGED)], side, bit_depth), quality=80)
    except cv2.error:  # a frame in the wrong format has its verdict, and no picture
        return None


def encode_jpeg(image: np.ndarray, quality: int) -> bytes:
    """Colour is kept at full resolution, or a small mark would fade to grey."""
    colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality, *colour])[1].tobytes()
