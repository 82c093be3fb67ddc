"""The decision rule, and the result that it gives one frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

import numpy as np

from edge_app.inspection.frame import Frame
from edge_app.inspection.measurement import Measurement
from edge_app.inspection.regions import ScoredRegions
from edge_app.inspection.score_map import ScoreMap
from edge_app.model.profiles import Profile, Risk
from edge_app.model.rule import Rule
from edge_app.system.errors import NotInspected
from edge_app.system.lazy import lazy

MAX_DEFECTS = 100  # listed for one frame, largest first; the flagged set itself is never cut


class Verdict(str, Enum):
    """In rising order of severity. Only PASS is OK."""

    PASS = "PASS"
    REVIEW = "REVIEW"
    NOT_INSPECTED = "NOT_INSPECTED"
    REJECT = "REJECT"

    @property
    def stops(self) -> bool:
        """Whether the model saw something that keeps the frame from passing."""
        return self in (Verdict.REVIEW, Verdict.REJECT)


_SEVERITY = {verdict: rank for rank, verdict in enumerate(Verdict)}


def severity(verdict: Verdict) -> int:
    """Anything that is not a verdict ranks as NOT_INSPECTED."""
    return _SEVERITY.get(verdict, _SEVERITY[Verdict.NOT_INSPECTED])


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """No verdicts at all are NOT_INSPECTED."""
    return tuple(Verdict)[max(map(severity, verdicts), default=severity(Verdict.NOT_INSPECTED))]


class Stoppable(Protocol):
    """A Measurement, or calibration's counts of one."""

    def stops(self, threshold: float, min_area: int) -> bool: ...


def decide(measurement: Stoppable, rule: Rule) -> Verdict:
    """The decision rule. A profile's numbers are its `rule`."""
    if not measurement.stops(rule.pass_below, rule.min_area):
        return Verdict.PASS
    return Verdict.REJECT if measurement.stops(rule.reject_from, rule.min_area) else Verdict.REVIEW


@dataclass(frozen=True)
class Defect:
    """One connected region that stops its frame, outlined at the rule's `defects_from`."""

    box: tuple[int, int, int, int]  # x, y, width, height in the frame's pixels
    area: int
    score: float
    class_name: str | None

    def to_json(self, mm_per_pixel: tuple[float, float] | None = None) -> dict[str, Any]:
        fields = {"box": self.box, "area": self.area, "score": self.score, "class": self.class_name}
        if mm_per_pixel:
            across, along = mm_per_pixel
            box_mm = [round(v * s, 4) for v, s in zip(self.box, (across, along) * 2, strict=True)]
            return {**fields, "box_mm": box_mm, "area_mm2": round(self.area * across * along, 4)}
        return fields


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's verdict, with the profile that decided it."""

    frame: Frame
    profile: Profile
    verdict: Verdict
    fault: NotInspected | None = None
    scores: ScoreMap | None = None
    measurement: Measurement | None = None
    flagged_pixels: int = 0  # not counted, so 0, where a guard profile passes the frame
    defects: tuple[Defect, ...] = ()
    # The strip's left and right edge in the frame's pixels, where the bundle finds edges.
    edges: tuple[float, float] | None = None

    @classmethod
    def of(
        cls, frame: Frame, scores: ScoreMap, profile: Profile, classes: Sequence[str]
    ) -> "Result":
        """Judge a scored frame. A PASS leaves its score map and flagged set for whoever asks."""
        rule = profile.rule
        measurement = Measurement(scores, min(rule.defects_from, profile.threshold))
        verdict, edges = decide(measurement, rule), scores.layout.edges
        if verdict is Verdict.PASS and profile.goal.risk is Risk.GUARD:
            return cls(frame, profile, verdict, None, scores, measurement, edges=edges)
        defects = _defects(measurement, scores, rule, classes)
        pixels = measurement.area(profile.threshold)
        return cls(frame, profile, verdict, None, scores, measurement, pixels, defects, edges)

    @classmethod
    def not_inspected(cls, frame: Frame, profile: Profile, fault: NotInspected) -> "Result":
        return cls(frame, profile, Verdict.NOT_INSPECTED, fault.with_traceback(None))

    @lazy
    def flagged(self) -> np.ndarray | None:
        """The flagged set as a boolean image, whatever the verdict. None where it is empty."""
        return self.measurement.at_or_above(self.profile.threshold) if self.measurement else None

    @lazy
    def defect_mask(self) -> np.ndarray | None:
        """The defects' regions as a boolean image, even past MAX_DEFECTS. None for no defect."""
        found = self.measurement.defects(self.profile.rule) if self.measurement else None
        if found is None:
            return None
        regions, chosen = found
        return regions.mask(chosen)

    def to_json(self, mm_per_pixel: tuple[float, float] | None = None) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "frame": self.frame.name or self.frame.sequence,
            "verdict": self.verdict.value,
            "reason": self.fault.reason.value if self.fault else None,
            "detail": self.fault.detail if self.fault else None,
            "profile": self.profile.name,
            "revision": self.profile.revision,
            "model": self.profile.model_hash,
            "backend": self.profile.runtime.backend,
            "precision": self.profile.runtime.precision,
            "flagged_pixels": self.flagged_pixels,
            "defects": [defect.to_json(mm_per_pixel) for defect in self.defects],
            "budget_full": self.scores is not None and self.scores.budget_full,
        }
        if self.edges:
            left, right = self.edges
            fields |= {"edges": (round(left, 1), round(right, 1)), "width": round(right - left, 1)}
            if mm_per_pixel:
                fields["width_mm"] = round((right - left) * mm_per_pixel[0], 2)
        return fields


def _defects(
    measurement: Measurement, scores: ScoreMap, rule: Rule, classes: Sequence[str]
) -> tuple[Defect, ...]:
    found = measurement.defects(rule)
    return list_defects(*found, scores, classes) if found else ()


def list_defects(
    regions: ScoredRegions, chosen: np.ndarray, scores: ScoreMap, classes: Sequence[str]
) -> tuple[Defect, ...]:
    """The largest of the chosen regions, largest first."""
    listed = chosen[(-regions.areas[chosen]).argsort(kind="stable")[:MAX_DEFECTS]]
    peaks, points = regions.highest
    labels = scores.classes_at(points[listed], len(classes))
    columns = regions.boxes()[listed], regions.areas[listed], peaks[listed], labels
    names = dict(enumerate(classes, 1))
    return tuple(
        Defect(tuple(box), area, round(peak, 4), names.get(label))
        for box, area, peak, label in zip(*(column.tolist() for column in columns), strict=True)
    )
