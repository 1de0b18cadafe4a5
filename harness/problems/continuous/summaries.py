"""Which numbers sum up a distribution over the reals: moments, CDF points and expectations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness.estimate import Estimate, Flags, Floats, Integers, Quantities, Statistic
from harness.problems.arrays import place_of
from harness.problems.names import Names

CDF_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
ROUNDING = 1e-11  # a CDF point stands this share above an atom, whose copies differ by rounding


@dataclass(frozen=True, eq=False)
class Summaries:
    """A table with a row for each variable, expectation and listed state of a latent, R in all.

    Its columns are the mean, the variance and the CDF at P points. Later rows have a mean alone.
    A law on a few states fixes the points. Otherwise the problem gives only `levels`: a method
    picks points near those quantiles, and reports them as its estimate's `cdf_points`.
    """

    variables: tuple[str, ...]
    expectations: tuple[str, ...]
    asked: Flags  # (V,)
    states: Floats  # (P,) the fixed points, or none
    levels: Floats  # (P,) or none
    latent_rows: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    indicated: Integers = field(default_factory=lambda: np.empty((2, 0), np.int64))  # rows, states

    @classmethod
    def of(
        cls,
        variables: tuple[str, ...],
        expectations: tuple[str, ...],
        asked: Flags,
        states: Floats | None,
        asks_shape: bool,
    ) -> "Summaries":
        none = np.empty(0)
        if states is not None:
            return cls(variables, expectations, asked, states, none)
        return cls(variables, expectations, asked, none, CDF_LEVELS if asks_shape else none)

    @property
    def rows(self) -> int:
        return len(self.variables) + len(self.expectations) + self.indicated.shape[1]

    @cached_property
    def point_names(self) -> tuple[str, ...]:
        places = [f"{state:g}" for state in self.states] + [f"{at:.0%}" for at in self.levels]
        return tuple(f"CDF at {place}" for place in places)

    def reported(self, points: Floats) -> Floats | None:
        """Return an estimate's `cdf_points`, given the points (R, P) at which it was tallied."""
        return points[: len(self.variables)] if len(self.levels) else None

    def pack(self, table: Floats) -> Floats:
        """Turn a table (R, 2 + P, ...) into an array (Q, ...) in the order of the quantities."""
        count = len(self.variables)
        packed = np.concatenate((table[:count].reshape(-1, *table.shape[2:]), table[count:, 0]))
        return packed[self._order] if self.indicated.size else packed

    @cached_property
    def _owners(self) -> Integers:
        """Each quantity's variable, in the table's order."""
        count, extra = len(self.variables), np.arange(len(self.expectations))
        own = np.arange(count).repeat(2 + len(self.point_names))
        return np.concatenate((own, count + extra, self.indicated[0]))

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self._owners, kind="stable")

    def of_normals(self, means: Floats, variances: Floats) -> Estimate:
        """Return the estimate that normal marginals make, leaving out the expectations."""
        from scipy.special import ndtri

        table = np.full((self.rows, 2 + len(self.point_names)), np.nan)
        table[: len(means), :2] = np.column_stack((means, variances))
        if not len(self.levels):
            return Estimate(values=self.pack(table))
        table[: len(means), 2:] = np.where(variances[:, None] > 0, self.levels, 1.0)
        with np.errstate(invalid="ignore"):
            points = means[:, None] + np.sqrt(variances)[:, None] * ndtri(self.levels)
        points += (variances == 0)[:, None] * ROUNDING * np.abs(points)
        return Estimate(values=self.pack(table), cdf_points=points)

    @cached_property
    def quantities(self) -> Quantities:
        count, extra = len(self.variables), len(self.expectations)
        states = ("mean", "variance", *self.point_names)
        statistics = np.full((self.rows, len(states)), Statistic.CDF, float)
        statistics[:, :2] = Statistic.MEAN, Statistic.VARIANCE
        statistics[count:] = Statistic.EXPECTATION
        statistics[count + extra :] = Statistic.PROBABILITY
        names = states * count + ("expectation",) * extra + tuple(map(str, self.indicated[1]))
        row = self._owners[self._order]
        return Quantities(
            variables=self.variables + self.expectations,
            variable=row,
            state=tuple(names[at] for at in self._order) if self.indicated.size else names,
            statistic=self.pack(statistics).astype(np.int8),
            asked=np.append(self.asked, np.ones(extra, bool))[row],
        )


def asked_among(variables: Sequence[str], wanted: Iterable[object] | None, owner: str) -> Flags:
    """Mark the variables that are wanted. An array's name, such as "beta", means all of it."""
    if not wanted:
        return np.ones(len(variables), bool)
    arrays = [place_of(variable)[0] for variable in variables]
    outermost = [array.partition("[")[0] for array in arrays]  # x of x[0][5], a series' component
    known = list(dict.fromkeys([*outermost, *arrays, *variables]))
    names = Names(known, owner, "variable")
    chosen = {known[names.find(name)] for name in wanted}
    spellings = zip(variables, arrays, outermost, strict=True)
    return np.array([not chosen.isdisjoint(each) for each in spellings])
