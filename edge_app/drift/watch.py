"""Whether one camera's recent frames differ from the reference by more than chance.

Neighbouring frames that look alike are taken for one piece, and evidence is counted in pieces.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from edge_app.drift.features import GRID, PEAK_SCORE, THUMBNAIL
from edge_app.drift.reference import Reference

PIECES = 256  # remembered
_EVIDENCE = 150  # the fewest frames that can raise an alarm, and the most of one piece that count
_MEMORY = 32  # frames: the mean of a longer piece follows its latest ones
_LOOK_BACK = 4  # frames of the current piece that a new frame is held against
_REFERENCE_Z, _LINE_Z = 3.0, 4.5  # the line's share is tested again and again


@dataclass(frozen=True)
class Feature:
    name: str
    tolerance: float  # a smaller shift is no alarm, however certain it is
    suspects: str


FEATURES = (
    Feature("brightness", 0.15, "the lamps, the exposure and dirt on the lens"),
    Feature("the score of sound surface", 1.0, "the material, the light and the focus"),
    Feature("sharpness", 0.15, "the focus, the lens and the line's speed"),
    Feature("texture contrast", 0.15, "the focus, the material and the angle of the light"),
    Feature("unevenness of light", 0.5, "each lamp, and anything in the camera's view"),
)
_CAUSES = ("brightness", "sharpness")  # told first, since the others follow from them
_TOLERANCE = np.array([feature.tolerance for feature in FEATURES])


@dataclass(frozen=True)
class Finding:
    feature: str
    change: str
    suspects: str


class Watch:
    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_LOOK_BACK)
        # One row for each piece, the current one first.
        self._means = np.zeros((PIECES, len(FEATURES)))
        self._variances = np.zeros_like(self._means)
        self._frames = np.zeros(PIECES)
        self._peaks = np.zeros(PIECES, np.float32)
        self._pictures = np.zeros((PIECES, GRID**2), np.float32)
        self._pieces = 0

    def add(self, looks: np.ndarray) -> None:
        textures, values = self.reference.texture(looks), self.reference.values(looks)
        for look, texture, value in zip(looks, textures, values, strict=True):
            if not self._same_piece(texture, look[THUMBNAIL]):
                self._start_piece(look[THUMBNAIL])
            self._recent.append((texture, look[THUMBNAIL]))
            self._frames[0] = min(self._frames[0] + 1, _EVIDENCE)
            step, share = value - self._means[0], 1 / min(self._frames[0], _MEMORY)
            self._means[0] += share * step
            self._variances[0] = (1 - share) * (self._variances[0] + share * step**2)
            self._peaks[0] = look[PEAK_SCORE]

    def findings(self, fdr_threshold: float | None = None) -> list[Finding]:
        """What has moved. The reject rate counts only under an `fdr` profile."""
        if not self._pieces:
            return []
        found = [*self._shifts(1, self.reference.high), *self._shifts(-1, self.reference.low)]
        found.sort(key=lambda finding: finding.feature not in _CAUSES)
        return found if fdr_threshold is None else found + self._reject_rate(fdr_threshold)

    def _same_piece(self, texture: np.ndarray, thumbnail: np.ndarray) -> bool:
        return any(
            thumbnail @ picture >= self.reference.same_picture
            or (gap := texture - other) @ gap <= self.reference.same_texture
            for other, picture in self._recent
        )

    def _start_piece(self, thumbnail: np.ndarray) -> None:
        """A piece that comes round again replaces its old row, since it is no new evidence."""
        likeness = self._pictures[: self._pieces] @ thumbnail
        if self._pieces and likeness.max() >= self.reference.seen_before:
            replaced = int(likeness.argmax())
        else:
            self._pieces = min(self._pieces + 1, PIECES)
            replaced = self._pieces - 1
        for column in (self._means, self._variances, self._frames, self._peaks, self._pictures):
            column[1 : replaced + 1] = column[:replaced]
        self._frames[0], self._pictures[0] = 0, thumbnail
        self._recent.clear()

    def _shifts(self, sign: int, edge: np.ndarray) -> list[Finding]:
        """Test the last piece, the last two and so on: a gross change shows soon, a slight late."""
        count = np.arange(1, self._pieces + 1)[:, None]
        frames = self._frames[: self._pieces, None]
        excess = sign * (self._means[: self._pieces] - edge)
        mean, seen = excess.cumsum(axis=0) / count, frames.cumsum(axis=0)
        # Most frames must agree, so that one weld seam or huge defect cannot carry the mean.
        agreeing = (frames * (excess > _TOLERANCE)).cumsum(axis=0)
        variance = self._variances[: self._pieces].cumsum(axis=0) / count
        limit = np.maximum(self.reference.margin(count, variance), _TOLERANCE)
        moved = (mean > limit) & (agreeing > seen / 2) & (seen >= _EVIDENCE)
        findings = []
        for index in np.flatnonzero(moved.any(axis=0)):
            ratio = math.exp(sign * mean[moved[:, index], index].max())
            change = f"{ratio:.1f} times" if ratio >= 2 else f"{ratio:.0%} of"
            feature = FEATURES[index]
            findings.append(Finding(feature.name, f"{change} its usual level", feature.suspects))
        return findings

    def _reject_rate(self, threshold: float) -> list[Finding]:
        usual = self.reference.flagged_share(threshold)
        now = float(np.mean(self._peaks[: self._pieces] >= np.float32(threshold)))
        usual_low, usual_high = _wilson(usual, self.reference.groups, _REFERENCE_Z)
        low, high = _wilson(now, self._pieces, _LINE_Z)
        if low <= usual_high and usual_low <= high:
            return []
        change = f"{now:.0%} against {usual:.0%} in calibration, and an fdr promise depends on it"
        return [
            Finding("the reject rate", change, "whether the line's rate of defects has changed")
        ]


def _wilson(share: float, count: int, z: float) -> tuple[float, float]:
    centre = share + z**2 / (2 * count)
    half = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return (centre - half) / (1 + z**2 / count), (centre + half) / (1 + z**2 / count)
