"""From unit losses to λ̂, or to a refusal that says what would help."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration_tool.method.bounds import MAX_UNITS, Strength
from calibration_tool.method.counts import FrameCounts
from calibration_tool.method.grid import column_of, from_safe_end
from calibration_tool.method.losses import Units, frame_loss, is_binary, unit_means
from edge_app.errors import LineguardError
from edge_app.profiles import Goal, Grid, Risk

# Near a floor, the draws that happen to get a profile are the lucky ones, and their risk exceeds α.
FLOOR_MARGIN = 2


class Refusal(LineguardError):
    """The data or the model cannot support a goal."""


@dataclass(frozen=True, eq=False)
class LossTable:
    """(unit, threshold) losses. The first threshold is the trivial set's, and losses never fall."""

    thresholds: np.ndarray
    names: list[Hashable]
    losses: np.ndarray

    @classmethod
    def of(cls, units: Units, risk: Risk, grid: Grid, label: int | None = None) -> "LossTable":
        thresholds = from_safe_end(grid, risk)
        columns = column_of(thresholds)

        def loss(frame: FrameCounts) -> np.ndarray | None:
            everywhere = frame_loss(frame, risk, label)
            return None if everywhere is None else everywhere[columns]

        names, losses = unit_means(units, loss, len(thresholds))
        if risk is Risk.FDR:
            # FDR can fall as λ grows, and the theorem needs a loss that cannot.
            np.maximum.accumulate(losses, axis=1, out=losses)
        return cls(thresholds, names, losses)


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Why no threshold keeps a promise. It is put into words only if someone asks."""

    safest: np.ndarray  # unit losses at the safest threshold that is not the trivial set's
    alpha: float
    strength: Strength

    @cached_property
    def floor(self) -> float:
        return float(self.safest.mean()) if len(self.safest) else 0.0

    def explain(self, parts: str, trivial: str) -> str:
        have = len(self.safest)
        limited = self.alpha < FLOOR_MARGIN * self.floor
        needed = self.strength.units_needed(self.alpha, 0 if limited else self.floor)
        sentences = []
        if needed is None:
            sentences.append(f"Too few {parts}: there are {have}, and it takes over {MAX_UNITS:,}.")
        elif needed > have or not limited:
            needed = max(needed, have + 1)
            sentences.append(
                f"Too few {parts}: there are {have}, and it takes at least {needed:,}. "
                f"Label {needed - have:,} more."
            )
        if limited:
            sentences.append(
                f"The model is {'also a' if sentences else 'the'} limit: short of {trivial}, its "
                f"risk has a floor of {self.floor:.2%}, and α must be at least twice the floor. "
                "More labels will not lower it: train a better model "
                "(`lineguard train`), or choose a higher α."
            )
        reach = _round_up(max(FLOOR_MARGIN * self.floor, self.strength.bound(self.safest)))
        if reach < 1:
            sentences.append(f"The lowest α within reach is about {reach:g}.")
        return " ".join(sentences)


def last_valid(
    losses: np.ndarray, alphas: Sequence[float], strength: Strength
) -> list[int | Shortfall]:
    """Walk a LossTable's losses from the safe end. For each α, the last column that keeps it."""
    found: list[int | Shortfall] = []
    # The far end is a trivial set too, and no station runs one.
    for alpha, steps in zip(alphas, strength.steps(losses[:, :-1], alphas), strict=True):
        shortfall = Shortfall(losses[:, 1], alpha, strength)
        refused = steps < 2 or alpha < FLOOR_MARGIN * shortfall.floor
        found.append(shortfall if refused else steps - 1)
    return found


@dataclass(frozen=True)
class Choice:
    threshold: float  # exactly a float32
    units: int
    class_units: dict[str, int]  # for a per-class goal


def choose(units: Units, goal: Goal, classes: Mapping[int, str]) -> Choice:
    """Calibrate one goal on frames counted at THRESHOLDS with its `min_area`. Raises Refusal."""
    wanted: Mapping[int, str] | dict[None, str] = classes if goal.per_class else {None: ""}
    if not wanted:
        raise Refusal(f"{goal.name} is refused. The labels have no classes.")
    delta = None if goal.confidence is None else (1 - goal.confidence) / len(wanted)
    strength = Strength(delta, is_binary(units, goal.risk))
    trivial = "flagging the whole frame" if goal.risk.bounds_misses else "flagging nothing"
    thresholds, reasons, counted, class_units = [], [], set(), {}
    for label, name in wanted.items():
        table = LossTable.of(units, goal.risk, goal.grid, label)
        counted.update(table.names)
        class_units[name] = len(table.names)
        (found,) = last_valid(table.losses, [goal.alpha], strength)
        if isinstance(found, Shortfall):
            reason = found.explain(_parts(goal.risk, name), trivial)
            reasons.append(f"Class '{name}': {reason}" if goal.per_class else reason)
        else:
            thresholds.append(float(table.thresholds[found]))
    frames = [frame for unit in units.values() for frame in unit]
    if not reasons and is_trivial(frames, goal.risk, int(column_of(min(thresholds)))):
        reasons.append(
            f"The model is the limit: on these parts, only {trivial} meets this α. "
            "Train a better model (`lineguard train`), or choose a higher α."
        )
    if reasons:
        raise Refusal(" ".join([f"{goal.name} is refused.", *reasons]))
    return Choice(min(thresholds), len(counted), class_units if goal.per_class else {})


def is_trivial(frames: Sequence[FrameCounts], risk: Risk, column: int) -> bool:
    """Whether a threshold lies beyond all scores, so that it acts as the trivial set's does."""
    if risk.bounds_misses:
        return all(frame.flagged[column] == frame.pixels for frame in frames)
    # Flagging nothing in a set with no defects is simply right.
    return not any(f.flagged[column] for f in frames) and any(f.defects for f in frames)


def _parts(risk: Risk, class_name: str) -> str:
    if risk.bounds_misses:
        return "labelled parts with " + ("this class" if class_name else "a defect")
    return "labelled parts" + (" with a defect-free frame" if risk is Risk.FALSE_REJECT else "")


def _round_up(value: float) -> float:
    """To two significant figures, so that the α which a message suggests is accepted."""
    scale = 10 ** (1 - math.floor(math.log10(value)))
    return math.ceil(value * scale - 1e-9) / scale
