"""Which numbers sum up a distribution over the reals: moments, CDF points and expectations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.estimate import Flags, Floats, Quantities, Statistic
from harness.problems.names import Names

CDF_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@dataclass(frozen=True, eq=False)
class Summaries:
    """A table with a row for each variable and then each expectation, R in all.

    Its columns are the mean, the variance and the CDF at P points. An expectation has a mean alone.
    """

    variables: tuple[str, ...]
    expectations: tuple[str, ...]
    asked: Flags  # (V,)
    points: Floats  # (V, P)
    point_names: tuple[str, ...]

    @classmethod
    def of(
        cls,
        variables: tuple[str, ...],
        expectations: tuple[str, ...],
        asked: Flags,
        own_points: Floats | None,
        quantiles: Floats | None,
    ) -> "Summaries":
        """The CDF is taken at the model's own points, else at the truth's quantiles if known."""
        if own_points is not None:
            points = np.tile(own_points, (len(variables), 1))
            names = [f"{point:g}" for point in own_points]
        elif quantiles is not None:
            points, names = quantiles, [f"{level:.0%}" for level in CDF_LEVELS]
        else:
            points, names = np.empty((len(variables), 0)), []
        return cls(variables, expectations, asked, points, tuple(f"CDF at {at}" for at in names))

    @property
    def rows(self) -> int:
        return len(self.variables) + len(self.expectations)

    @cached_property
    def row_points(self) -> Floats:
        """(R, P) the points, padded for the expectations."""
        return np.pad(self.points, ((0, len(self.expectations)), (0, 0)))

    def pack(self, table: Floats) -> Floats:
        """Turn a table (R, 2 + P, ...) into an array (Q, ...) in the order of the quantities."""
        count = len(self.variables)
        return np.concatenate((table[:count].reshape(-1, *table.shape[2:]), table[count:, 0]))

    def of_normals(self, means: Floats, variances: Floats) -> Floats:
        """Return the quantities (Q,) of normal marginals, leaving out the expectations."""
        from scipy.special import ndtr

        table = np.full((self.rows, 2 + len(self.point_names)), np.nan)
        deviations = np.sqrt(variances)[:, None]
        with np.errstate(all="ignore"):
            cdf = np.where(deviations > 0, ndtr((self.points - means[:, None]) / deviations), 1.0)
        table[: len(means)] = np.column_stack((means, variances, cdf))
        return self.pack(table)

    @cached_property
    def quantities(self) -> Quantities:
        count, extra = len(self.variables), len(self.expectations)
        states = ("mean", "variance", *self.point_names)
        statistics = np.full((self.rows, len(states)), Statistic.CDF, float)
        statistics[:, :2] = Statistic.MEAN, Statistic.VARIANCE
        statistics[count:] = Statistic.EXPECTATION
        row = np.concatenate((np.arange(count).repeat(len(states)), count + np.arange(extra)))
        return Quantities(
            variables=self.variables + self.expectations,
            variable=row,
            state=states * count + ("expectation",) * extra,
            statistic=self.pack(statistics).astype(np.int8),
            asked=np.append(self.asked, np.ones(extra, bool))[row],
        )


def asked_among(variables: Sequence[str], wanted: Iterable[object] | None, owner: str) -> Flags:
    """Mark the variables that are wanted. An array's name, such as "beta", means all of it."""
    if not wanted:
        return np.ones(len(variables), bool)
    arrays = [variable.partition("[")[0] for variable in variables]
    known = list(dict.fromkeys([*arrays, *variables]))
    names = Names(known, owner, "variable")
    chosen = {known[names.find(str(name).replace(", ", ","))] for name in wanted}
    return np.array([bool(chosen & {*pair}) for pair in zip(variables, arrays, strict=True)])
