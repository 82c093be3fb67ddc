"""What the model saw in one frame, before any profile judges it."""

import math

import numpy as np

from edge_app.inspection.crop import Crop, crop_scores
from edge_app.inspection.regions import ScoredRegions
from edge_app.inspection.score_map import ROUNDING, ScoreMap
from edge_app.model.rule import Rule

_REMEMBERED = 3  # thresholds whose regions are kept: as many as a rule has


class Measurement:
    """Of a model's tiles, or of a whole float32 score map. Any thread may read it.

    A question about a threshold above the peak is answered without the tiles' maps, and any other
    from their parts that reach it. Give the `lowest` that will be asked, to cut those out once.
    """

    def __init__(self, scores: ScoreMap | np.ndarray, lowest: float = math.inf) -> None:
        self._scores, self._lowest = scores, lowest
        self._crop = None if isinstance(scores, ScoreMap) else Crop.whole(scores)
        # Tiles overlap and are resized, so the joined map's highest score may be lower.
        self.peak = scores.peak if isinstance(scores, ScoreMap) else self._cropped(0).peak
        self._regions: dict[float, ScoredRegions] = {}

    @property
    def values(self) -> np.ndarray:
        """The score map: one float32 in [0, 1] for each pixel of the frame."""
        return self._scores.values if isinstance(self._scores, ScoreMap) else self._scores

    def _cropped(self, threshold: float) -> Crop:
        crop = self._crop
        if crop is None or threshold < crop.floor:
            assert isinstance(self._scores, ScoreMap)
            crop = self._crop = crop_scores(self._scores, min(threshold, self._lowest))
        return crop

    def reaches(self, threshold: float) -> bool:
        """Whether any pixel is at or above the threshold."""
        if self.peak * (1 + ROUNDING) < threshold:
            return False
        return self._cropped(threshold).peak >= float(np.float32(threshold))

    def reaches_seam(self, threshold: float) -> bool:
        """Whether any pixel of the first or the last row is."""
        if not self.reaches(threshold):
            return False
        return self._cropped(threshold).seam_peak >= float(np.float32(threshold))

    def at_or_above(self, threshold: float) -> np.ndarray | None:
        """A boolean image, or None where it would be empty."""
        return self._cropped(threshold).at_or_above(threshold) if self.reaches(threshold) else None

    def regions(self, threshold: float) -> ScoredRegions | None:
        """Every region at or above the threshold, however small, or None where there is none."""
        if threshold in self._regions:
            return self._regions[threshold]
        if not self.reaches(threshold):
            return None
        regions = ScoredRegions(self._cropped(threshold), threshold)
        if len(self._regions) < _REMEMBERED:
            self._regions[threshold] = regions
        return regions

    def area(self, threshold: float) -> int:
        """How many pixels are at or above the threshold."""
        if threshold in self._regions:
            return int(self._regions[threshold].areas.sum())
        if not self.reaches(threshold):
            return 0
        return int(np.count_nonzero(self._cropped(threshold).values >= np.float32(threshold)))

    def stops(self, threshold: float, min_area: int) -> bool:
        """Whether a region at or above the threshold has at least `min_area` pixels."""
        if min_area == 1:
            return self.reaches(threshold)
        regions = self.regions(threshold)
        return regions is not None and bool(regions.areas.max() >= min_area)

    def defects(self, rule: Rule) -> tuple[ScoredRegions, np.ndarray] | None:
        """The regions at `defects_from`, and which of them hold one that stops the frame."""
        if not self.stops(rule.pass_below, rule.min_area):
            return None
        outlined = self.regions(rule.defects_from)
        assert outlined is not None
        if rule.defects_from == rule.pass_below:
            return outlined, np.flatnonzero(outlined.areas >= rule.min_area)
        if rule.min_area == 1:
            peaks, _ = outlined.highest
            return outlined, np.flatnonzero(peaks >= np.float32(rule.pass_below))
        cores = self.regions(rule.pass_below)
        assert cores is not None
        _, points = cores.highest
        return outlined, np.unique(outlined.containing(points[cores.areas >= rule.min_area]))
