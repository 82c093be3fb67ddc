"""The paper's experiment: calibrate on a random share of the units, and test on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice, repeat

import numpy as np

from calibration_tool.method.bounds import expectation_bound
from calibration_tool.method.grid import THRESHOLDS, column_of
from calibration_tool.method.losses import Units, flagged_share, unit_losses, unit_means
from calibration_tool.method.selection import LossTable, is_trivial, last_valid
from edge_app.model.profiles import Grid, Risk


@dataclass(frozen=True, eq=False)
class Splits:
    """(split, α) results in expectation, which are NaN where the α was refused."""

    alphas: np.ndarray
    thresholds: np.ndarray
    risks: np.ndarray  # on the test units
    areas: np.ndarray  # the flagged share of a test frame

    @property
    def issued(self) -> np.ndarray:
        """For each α, the share of splits that got a profile."""
        return (~np.isnan(self.thresholds)).mean(axis=0)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each α, the mean among the splits that got a profile."""
        return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)

    @property
    def error(self) -> np.ndarray:
        """The Monte Carlo standard error of `mean(risks)`."""
        risks = np.ma.masked_invalid(self.risks)
        return (risks.std(axis=0) / np.sqrt(np.maximum(risks.count(axis=0), 1))).filled(np.nan)

    @property
    def above(self) -> np.ndarray:
        """For each α, the share of the issued profiles whose test risk was above it."""
        return self.mean(np.where(np.isnan(self.risks), np.nan, self.risks > self.alphas))


class Pool:
    """One risk's losses on every unit, ready to be split many times. It needs two such units."""

    def __init__(self, units: Units, risk: Risk, grid: Grid = Grid.LOGIT) -> None:
        self._table = LossTable.of(units, risk, grid)
        self._units = list(units.values())
        self._columns = column_of(self._table.thresholds)
        applies = set(self._table.names)
        self._applies = np.array([name in applies for name in units], bool)
        # What a line would see: these are at THRESHOLDS, and take no running maximum.
        self.losses = unit_losses(units, risk)[1]
        self.areas = unit_means(units, flagged_share, len(THRESHOLDS))[1]
        self.risk = risk

    def split(self, alphas: Sequence[float], share: float, count: int, seed: int = 0) -> Splits:
        """Split all the units, so that the number which the risk applies to varies by chance."""
        chosen = self.draw(share, count, seed)
        calibrating, testing = chosen[:, self._applies], ~chosen[:, self._applies]
        sizes = calibrating.sum(axis=1, keepdims=True)
        totals = calibrating @ self._table.losses
        bounds, floors = expectation_bound(totals, sizes), totals[:, 1:2] / np.maximum(sizes, 1)
        # An α's walk ends at the first bound above it, which is where their running maximum is.
        highest = np.maximum.accumulate(bounds, axis=1)
        columns = np.full((count, len(alphas)), -1)
        for draw, floor in enumerate(floors[:, 0].tolist()):
            frames = list(chain.from_iterable(compress(self._units, chosen[draw].tolist())))
            walks = highest[draw].searchsorted(alphas, "right").tolist()
            for place, (alpha, steps) in enumerate(zip(alphas, walks, strict=True)):
                found = last_valid(steps, floor, alpha)
                if found and not is_trivial(frames, self.risk, column := self._columns[found]):
                    columns[draw, place] = column
        risks, areas = _means(self.losses, testing, columns), _means(self.areas, ~chosen, columns)
        results = np.where(columns < 0, np.nan, [THRESHOLDS[columns], risks, areas])
        return Splits(np.array(alphas), *results)

    def draw(self, share: float, count: int, seed: int = 0) -> np.ndarray:
        """(split, unit): whether it calibrates. A split with nothing to test on is drawn again."""
        if len(self.losses) < 2:
            raise ValueError("a pool needs two units that its risk applies to")
        random, total = np.random.default_rng(seed), len(self._units)
        size = min(max(round(share * total), 1), total - 1)
        draws = (random.permutation(total) < size for _ in repeat(None))
        testable = (chosen for chosen in draws if (self._applies & ~chosen).any())
        return np.array(list(islice(testable, count)))


def _means(values: np.ndarray, members: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(split, α): the mean of (unit, threshold) values over a split's members, at its columns."""
    by_threshold = np.ascontiguousarray(values.T)
    sums = [np.einsum("su,su->s", by_threshold[each], members) for each in columns.T]
    return np.stack(sums, axis=1) / members.sum(axis=1, keepdims=True)
