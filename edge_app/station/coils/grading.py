"""A coil's grade, from its map and the config's rules. Lengths are in mm."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edge_app.station.coils.joining import CoilDefect
from edge_app.station.coils.settings import Cause, GradeRule, Grades

Range = tuple[float, float]


@dataclass(frozen=True)
class Grade:
    number: int  # the coil's in the records; an id that runs again gets another
    coil_id: str
    length: float
    not_inspected: float
    defects: int
    reasons: tuple[tuple[Cause, str], ...]  # to hold it
    cuts: tuple[Range, ...]

    @property
    def released(self) -> bool:
        return not self.reasons

    @property
    def word(self) -> str:
        return "RELEASE" if self.released else "HOLD"

    def to_json(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "coil_id": self.coil_id,
            "grade": self.word,
            "length_m": metres(self.length),
            "not_inspected_m": metres(self.not_inspected),
            "defect_count": self.defects,
            "reasons": [{"cause": cause.value, "text": text} for cause, text in self.reasons],
            "cuts": [{"from_m": metres(low), "to_m": metres(high)} for low, high in self.cuts],
        }


def metres(mm: float) -> float:
    return round(mm / 1000, 4)


def merged(ranges: Iterable[Range], within: float = 0) -> list[Range]:
    joined: list[Range] = []
    for low, high in sorted(ranges):
        _extend(joined, low, high, within)
    return joined


def total(ranges: Iterable[Range]) -> float:
    return sum(high - low for low, high in merged(ranges))


def judge(
    grades: Grades,
    length: float,
    defects: Iterable[CoilDefect],  # by their starts
    gaps: Sequence[Range],
    repeats: Sequence[Range],
    notes: Mapping[str, Cause],  # what else speaks against the coil
) -> tuple[tuple[tuple[Cause, str], ...], tuple[Range, ...]]:
    """The reasons to hold a coil, and the ranges to cut out of it."""
    margin, shortest = 1000 * grades.cut_margin_m, 1000 * grades.shortest_piece_m
    counts = [_Count(rule, 2 * margin + shortest) for rule in grades.rules]
    for defect in defects:
        for count in counts:
            count.add(defect)
    reasons = [(Cause.DEFECTS, count.describe()) for count in counts if count.cuts]
    cuts = [cut for count in counts for cut in count.cuts]
    if (missed := total(gaps)) > 1000 * grades.max_not_inspected_m:
        allowed = f"{grades.max_not_inspected_m:g} m are allowed"
        reasons.append((Cause.NOT_INSPECTED, f"{missed / 1000:,.3f} m not inspected; {allowed}."))
        cuts += gaps
    if length <= 0:
        reasons.append((Cause.NOT_INSPECTED, "No length of it was seen."))
    reasons += [(c, text) for text, c in notes.items() if c not in grades.release_despite]
    cuts += () if Cause.REPEAT in grades.release_despite else repeats
    widened = ((max(low - margin, 0), min(high + margin, length)) for low, high in cuts)
    return tuple(reasons), tuple(merged(widened, shortest))


def describe_rule(rule: GradeRule) -> str:
    sizes = {
        "mm long": rule.min_length_mm,
        "mm wide": rule.min_width_mm,
        "mm²": rule.min_area_mm2,
        "in score": rule.min_score,
    }
    terms = [" or ".join(rule.classes)] if rule.classes else []
    terms += [f"from {least:g} {unit}" for unit, least in sizes.items() if least]
    terms += [f"within {rule.edge_mm:g} mm of an edge"] * (rule.zone == "edges")
    terms += [f"over {rule.edge_mm:g} mm from the edges"] * (rule.zone == "centre")
    terms += ["{:g} to {:g} mm across".format(*rule.across_mm)] if rule.across_mm else []
    name = f"{rule.name}: " if rule.name else ""
    limit = f"At most {rule.allowed:,}" if rule.allowed else "No"
    which = f" ({', '.join(terms)})" if terms else ""
    where = f" in any {rule.per_m:g} m" if rule.per_m else ""
    return f"{name}{limit} defect{'s' * (rule.allowed != 1)}{which} allowed{where}."


class _Count:
    """One rule's defects. Where there are too many in a stretch, all of those are cut."""

    def __init__(self, rule: GradeRule, within: float) -> None:
        self.cuts: list[Range] = []
        self._rule = rule
        self._classes = {name.lower() for name in rule.classes}
        self._within = within
        self._stretch: deque[float] = deque(maxlen=rule.allowed + 1)  # the latest starts
        self._uncut: deque[Range] = deque(maxlen=rule.allowed + 1)
        self._found = 0

    def add(self, defect: CoilDefect) -> None:
        if not self._matches(defect):
            return
        self._found += 1
        self._stretch.append(defect.start)
        self._uncut.append((defect.start, defect.end))
        per_m = self._rule.per_m
        crowded = per_m is None or defect.start - self._stretch[0] <= 1000 * per_m
        while crowded and self._found > self._rule.allowed and self._uncut:
            _extend(self.cuts, *self._uncut.popleft(), self._within)

    def describe(self) -> str:
        where = " in all" if self._rule.per_m else ""
        return f"{describe_rule(self._rule)} It has {self._found:,}{where}."

    def _matches(self, defect: CoilDefect) -> bool:
        """A defect of no known class could be of any."""
        rule, name = self._rule, defect.class_name
        centre = rule.edge_mm, defect.strip_width - rule.edge_mm
        in_zone = (
            rule.zone == "all"
            or (rule.zone == "centre" and defect.right > centre[0] and defect.left < centre[1])
            or (rule.zone == "edges" and (defect.left < centre[0] or defect.right > centre[1]))
        )
        across = rule.across_mm
        return (
            in_zone
            and (not across or (defect.right > across[0] and defect.left < across[1]))
            and (not self._classes or name is None or name.lower() in self._classes)
            and round(defect.end - defect.start, 3) >= rule.min_length_mm
            and round(defect.right - defect.left, 3) >= rule.min_width_mm
            and round(defect.area, 3) >= rule.min_area_mm2
            and defect.score >= rule.min_score
        )


def _extend(ranges: list[Range], low: float, high: float, within: float) -> None:
    if ranges and low - ranges[-1][1] <= within:
        ranges[-1] = ranges[-1][0], max(ranges[-1][1], high)
    else:
        ranges.append((low, high))
