"""The seam rule: a region that reaches `min_area` only with the frames before it stops its frame.

It turns a PASS into REVIEW and nothing else, which keeps every promise of a profile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from edge_app.inspection.regions import Regions, ScoredRegions
from edge_app.inspection.verdicts import Result, Verdict, list_defects, worst
from edge_app.system.lazy import lazy


@dataclass(frozen=True, eq=False)
class JoinedResult(Result):
    """Some of its defects stop it only because they go on in the frame before."""

    chosen: Sequence[int] = ()  # its defects, among the regions at `defects_from`

    @lazy
    def defect_mask(self) -> np.ndarray | None:
        regions = self.measurement and self.measurement.regions(self.profile.rule.defects_from)
        return regions.mask(np.asarray(self.chosen)) if regions else None


@dataclass(frozen=True, eq=False)
class _LastRow:
    groups: np.ndarray  # of each pixel, or -1
    areas: np.ndarray  # of each group, over all the frames that it has crossed


class Seam:
    """Give it one camera's results in order. Frames with consecutive numbers are taken to abut."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = classes
        self._next = -1
        self._last_row: _LastRow | None = None

    def join(self, result: Result, line_stopped: bool) -> Result:
        rule, number = result.profile.rule, result.frame.sequence
        above = self._last_row if number == self._next else None
        self._next, self._last_row = number + 1, above if line_stopped else None
        if line_stopped or rule.min_area == 1 or result.fault or not result.measurement:
            return result
        cores = result.measurement.regions(rule.pass_below)
        if cores is None:
            return result
        groups, areas = _grouped(cores, above)
        self._last_row = _LastRow(np.append(groups, -1)[cores.in_row(-1)], areas)
        stopping = areas[groups] >= rule.min_area
        if not (stopping & (cores.areas < rule.min_area)).any():
            return result
        return self._stopped(result, cores, stopping)

    def _stopped(self, result: Result, cores: ScoredRegions, stopping: np.ndarray) -> Result:
        measurement, scores, profile = result.measurement, result.scores, result.profile
        assert measurement and scores
        outlined = measurement.regions(profile.rule.defects_from)
        assert outlined
        _, points = cores.highest
        chosen = np.unique(outlined.containing(points[stopping]))
        changed: dict[str, Any] = {
            "verdict": worst((result.verdict, Verdict.REVIEW)),
            "flagged_pixels": measurement.area(profile.threshold),
            "defects": list_defects(outlined, chosen, scores, self._classes),
        }
        kept = {field.name: getattr(result, field.name) for field in fields(Result)}
        return JoinedResult(**(kept | changed), chosen=chosen.tolist())


def _grouped(cores: Regions, above: _LastRow | None) -> tuple[np.ndarray, np.ndarray]:
    """The group of each region, and each group's area with all that it joins above the seam."""
    count = len(cores)
    if above is None or len(above.groups) != cores.shape[1]:
        return np.arange(count), cores.areas
    carried, row = np.unique(np.append(above.groups, -1), return_inverse=True)  # 0 is none
    lower, upper = cores.in_row(0), np.pad(row[:-1], 1)
    pairs = np.concatenate([np.stack([lower, upper[i : i + len(lower)]], 1) for i in range(3)])
    pairs = np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 1] > 0)], axis=0)
    groups = np.arange(count + len(carried))
    for one, other in pairs:
        groups[groups == groups[count + other]] = groups[one]
    areas = np.concatenate([cores.areas, above.areas[carried]])
    return groups[:count], np.bincount(groups, areas)
