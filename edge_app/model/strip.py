"""Where a strip lies in one frame, and what becomes of the background beside it."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from edge_app.system.documents import Document
from edge_app.system.lazy import lazy

Sides = Literal["both", "left", "right"]
DEFAULT_MARGIN, MAX_MARGIN = 8, 1000


class Edges(Document):
    """Which of a strip's edges are in view. It runs down the frame."""

    sides: Sides = "both"
    margin: int = Field(default=DEFAULT_MARGIN, ge=0, le=MAX_MARGIN)  # pixels left out at an edge


@dataclass(frozen=True, eq=False)
class Strip:
    """In the pixels of the inspected region. A side that has no edge lies on its border."""

    edges: tuple[float, float]  # left and right, averaged over the rows
    bounds: np.ndarray  # (2, row): the first column that is inspected, and the one after the last
    # Likewise, where the strip is mirrored. That is in mid-margin, since a model may flag the
    # crease that a mirror makes in a slanted pattern.
    mirrors: np.ndarray
    backgrounds: tuple[float, ...]  # the grey level beyond each edge

    @property
    def width(self) -> float:
        return self.edges[1] - self.edges[0]

    @lazy
    def columns(self) -> slice:
        """Those that are inspected in every row."""
        return slice(int(self.bounds[0].max()), int(self.bounds[1].min()))

    def fill(self, image: np.ndarray) -> np.ndarray:
        """A copy with the strip mirrored over the background, so that a model sees no edge."""
        filled = np.empty(image.shape, image.dtype)
        for rows, left, right in _runs(self.mirrors):
            sides = left, image.shape[1] - right
            cv2.copyMakeBorder(
                image[rows, left:right], 0, 0, *sides, cv2.BORDER_REFLECT_101, filled[rows]
            )
        return filled

    def mask(self, scores: np.ndarray) -> np.ndarray:
        """A copy that is 0 in the margins and the background."""
        masked = np.zeros(scores.shape, scores.dtype)
        for rows, left, right in _runs(self.bounds):
            masked[rows, left:right] = scores[rows, left:right]
        return masked


def _runs(bounds: np.ndarray) -> list[tuple[slice, int, int]]:
    """Rows that have the same left and right bound."""
    changed = bounds[:, 1:] != bounds[:, :-1]
    tops = [0, *((changed[0] | changed[1]).nonzero()[0] + 1).tolist()]
    rows = starmap(slice, pairwise([*tops, bounds.shape[1]]))
    return list(zip(rows, *bounds.take(tops, axis=1).tolist(), strict=True))
