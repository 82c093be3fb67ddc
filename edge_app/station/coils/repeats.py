"""Finding marks that come at one place across the strip and at a steady pitch, as a roll's do.

A chain of marks is a repeat when chance would hardly have made it: when, at the density of the
other marks, fewer than `_CHANCE` such chains are expected among all the coil's marks so far. So a
clean coil needs three marks at a known roll's pitch, and a dirty one needs more.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

MAX_REPEATS = 20  # for one side
_LANE_MM = 4.0  # either side of a mark
_PITCHES_MM = 100.0, 10_000.0  # that are looked for where no roll fits
_ROLL_TOLERANCE = 0.02  # for wear and slip
_TURNS = 8  # that a chain may span
_SPANS = np.arange(2, _TURNS + 1)[:, None]
_QUIET_TURNS = 50  # with no mark, after which a repeat takes no more
_NEIGHBOURS = 16  # in a lane, that a chain is looked for among
_CHANCE = 1e-3


@dataclass
class Repeat:
    """In mm."""

    across: float
    pitch: float
    first: float
    last: float
    turns: int
    marks: int
    rolls: list[str]  # whose circumference fits, the best first

    def describe(self) -> str:
        fits = f"fits the roll {' or '.join(self.rolls)}" if self.rolls else "fits no listed roll"
        return (
            f"A mark repeats every {self.pitch:,.0f} mm, {self.across:,.0f} mm from the left edge, "
            f"since {self.first / 1000:,.1f} m. It {fits}."
        )


class RepeatFinder:
    def __init__(self, rolls: Mapping[str, float], tolerance: float, found: list[Repeat]) -> None:
        self.found = found
        self._rolls = rolls
        self._tolerance = tolerance
        self._lanes: dict[int, deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=_NEIGHBOURS)
        )
        self._roll_pitches = 2 * _ROLL_TOLERANCE * sum(rolls.values())  # mm that fit some roll
        self._longest = max([_PITCHES_MM[1], *rolls.values()])
        self._recent: deque[float] = deque(maxlen=200)  # of all lanes
        self._marks = 0

    def add(self, along: float, across: float, strip_width: float) -> None:
        """The centre of a defect."""
        self._marks += 1
        self._recent.append(along)
        lane = round(across / _LANE_MM)
        beside = (mark for i in (lane - 1, lane, lane + 1) for mark in self._lanes.get(i, ()))
        behind = sorted(
            along - there
            for there, side in beside
            if abs(side - across) <= _LANE_MM and 0 < along - there <= _TURNS * self._longest
        )[:_NEIGHBOURS]
        self._lanes[lane].append((along, across))
        if self._continues(along, across) or len(behind) < 2:
            return
        spread = max(along - self._recent[0], behind[0]) * max(strip_width / (2 * _LANE_MM), 1)
        chains = self._chains(behind, len(self._recent) / spread)
        chance, span, turns, marks = min(chains, default=(math.inf, 0, 0, 0))
        if chance * self._marks < _CHANCE:
            pitch = span / turns
            self._keep(Repeat(across, pitch, along - span, along, turns, marks, self._fits(pitch)))

    def _chains(
        self, behind: list[float], density: float
    ) -> Iterator[tuple[float, float, int, int]]:
        """Chains that end at the new mark: the chance of each, its length, turns and marks."""
        fewest = self._fewest_between(density)
        if fewest >= min(len(behind), _TURNS):
            return
        tolerance, distances = self._tolerance, np.array(behind)
        pitches = distances[:, None, None] / _SPANS  # by first mark and turns, then by mark between
        steps = np.rint(distances / pitches)
        in_step = (abs(distances - steps * pitches) <= tolerance) & (steps > 0) & (steps < _SPANS)
        long_enough = pitches[..., 0] >= max(_PITCHES_MM[0], 5 * tolerance)
        possible = (in_step.sum(2) >= fewest) & long_enough
        for index, row in np.argwhere(possible).tolist():
            span, turns = behind[index], row + 2
            between = set(steps[index, row, in_step[index, row]].astype(int).tolist())
            if self._fits(pitch := span / turns):
                searched = self._roll_pitches
            elif len(between) > 1 and pitch <= _PITCHES_MM[1] and math.gcd(turns, *between) == 1:
                searched = _PITCHES_MM[1]
            else:
                continue
            # Marks per mm of this lane. A broken scratch fills its own lane, and no other.
            lane = max(density, (index - len(between)) / span)
            lane = max(lane, (len(behind) - len(between) - 1) / behind[-1] / 2)
            ways = math.comb(turns - 1, len(between)) * _TURNS
            chance = lane * searched * turns * ways * (2 * tolerance * lane) ** len(between)
            yield chance, span, turns, len(between) + 2

    def _fewest_between(self, density: float) -> int:
        """With fewer marks between its ends no chain is a repeat, which spares weighing most."""
        searched = min(self._roll_pitches or math.inf, _PITCHES_MM[1])
        least = density * searched * _TURNS * self._marks
        each = 2 * self._tolerance * density
        counts = range(1, _TURNS)
        return next((n for n in counts if least * (n + 1) * each**n < _CHANCE), _TURNS)

    def _continues(self, along: float, across: float) -> bool:
        for repeat in self.found:
            turns = round((along - repeat.last) / repeat.pitch)
            slack = 2 * self._tolerance * (1 + abs(turns) / repeat.turns)
            in_step = abs(along - repeat.last - turns * repeat.pitch) <= slack
            if in_step and turns <= _QUIET_TURNS and abs(across - repeat.across) <= _LANE_MM:
                repeat.marks += turns != 0
                if turns > 0:
                    repeat.last, repeat.turns = along, repeat.turns + turns
                    repeat.pitch = (along - repeat.first) / repeat.turns
                    repeat.across += (across - repeat.across) / 4
                    repeat.rolls = self._fits(repeat.pitch)
                return True
        return False

    def _keep(self, new: Repeat) -> None:
        """A pitch that was first taken for a multiple of itself is put right."""
        for index, old in enumerate(self.found):
            times = round(old.pitch / new.pitch)
            divides = times > 1 and abs(old.pitch - times * new.pitch) <= self._tolerance
            if divides and abs(old.across - new.across) <= _LANE_MM and old.last >= new.first:
                self.found[index] = new
                return
        if len(self.found) < MAX_REPEATS:
            self.found.append(new)

    def _fits(self, pitch: float) -> list[str]:
        errors = {name: abs(pitch / size - 1) for name, size in self._rolls.items()}
        close = (name for name, error in errors.items() if error <= _ROLL_TOLERANCE)
        return sorted(close, key=errors.__getitem__)
