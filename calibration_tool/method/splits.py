"""The paper's experiment: calibrate on a random share of the units, and test on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from calibration_tool.method.bounds import Strength
from calibration_tool.method.grid import column_of
from calibration_tool.method.losses import Units, flagged_share, unit_losses, unit_means
from calibration_tool.method.selection import LossTable, Shortfall, is_trivial, last_valid
from edge_app.profiles import Grid, Risk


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
    def overall_risk(self) -> np.ndarray:
        """What the theorem bounds: a refusal counts as the trivial set, whose loss is 0."""
        return np.nan_to_num(self.risks).mean(axis=0)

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
    """One risk's losses on every unit, ready to be split many times."""

    def __init__(self, units: Units, risk: Risk, grid: Grid = Grid.LOGIT) -> None:
        self._table = LossTable.of(units, risk, grid)
        self.thresholds = self._table.thresholds
        self._columns = columns = column_of(self.thresholds)
        applies = set(self._table.names)
        self._applies = np.array([name in applies for name in units], bool)
        # The risk that a line would see, without the running maximum that calibration takes.
        self.losses = unit_losses(units, risk)[1][:, columns]
        width = len(next(iter(units.values()))[0].flagged)
        self.areas = unit_means(units, flagged_share, width)[1][:, columns]
        self._units = list(units.values())
        self._risk = risk

    def split(self, alphas: Sequence[float], share: float, count: int, seed: int = 0) -> Splits:
        """Split all units, so that the number which the risk applies to varies as it really does.

        A split whose test side has no such unit measures nothing, and is drawn again.
        """
        random = np.random.default_rng(seed)
        total = len(self._applies)
        size = min(max(round(share * total), 1), total - 1)
        results = np.full((3, count, len(alphas)), np.nan)
        strength = Strength()
        for draw in range(count if self._applies.any() else 0):
            while True:
                chosen = random.permutation(total) < size
                if (self._applies & ~chosen).any():
                    break
            rows = chosen[self._applies]
            losses = self._table.losses[rows]
            frames = [frame for unit in compress(self._units, chosen) for frame in unit]
            for place, column in enumerate(last_valid(losses, alphas, strength)):
                if isinstance(column, Shortfall) or is_trivial(
                    frames, self._risk, self._columns[column]
                ):
                    continue
                results[:, draw, place] = (
                    self.thresholds[column],
                    self.losses[~rows, column].mean(),
                    self.areas[~chosen, column].mean(),
                )
        return Splits(np.array(alphas), *results)
