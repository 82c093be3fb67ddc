"""Enlarging scores, such that a part of a map comes out as it does in the whole, to the last bit.

A map is enlarged across and then down, and no row or column depends on its place among the others.
Where it grows by a power of 2, a part needs only the cells round it.
"""

from functools import cache

import cv2
import numpy as np


def enlarge(scores: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear, of float32."""
    width, height = size
    if 1 in scores.shape:  # OpenCV rounds otherwise in an image that is one pixel thin
        doubled = np.tile(scores, [2 if side == 1 else 1 for side in scores.shape])
        return enlarge(doubled, (max(width, 2), max(height, 2)))[:height, :width]
    if _one_call_agrees():
        return cv2.resize(scores, size)
    used = cv2.ipp.useIPP()  # which is this thread's own setting
    cv2.ipp.setUseIPP(False)
    try:
        for step in ((width, len(scores)), size):
            scores = scores if step == scores.shape[::-1] else cv2.resize(scores, step)
        return scores
    finally:
        cv2.ipp.setUseIPP(used)


@cache
def _one_call_agrees() -> bool:
    """It is the quickest. But some builds hand it to Intel's or Arm's code that rounds unevenly."""
    scores = np.random.default_rng(0).random((23, 37), np.float32)
    for width, height in ((74, 46), (148, 92), (296, 184), (101, 59)):
        whole, wide = cv2.resize(scores, (width, height)), cv2.resize(scores, (width, 23))
        rows, columns = cv2.resize(scores[3:8], (width, 5)), cv2.resize(wide[:, 5:48], (43, height))
        if not (np.array_equal(rows, wide[3:8]) and np.array_equal(columns, whole[:, 5:48])):
            return False
    part = cv2.resize(cv2.resize(scores[3:9, 5:18], (26, 6)), (26, 12))
    return np.array_equal(part[1:-1, 1:-1], cv2.resize(scores, (74, 46))[7:17, 11:35])
