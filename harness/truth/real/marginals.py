"""True marginals in three forms, and how they become a Truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from harness.estimate import Floats, Integers, Series, Truth
from harness.kernels.sampling.sobol import even_uniforms
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.laws import Law
from harness.problems.continuous.summaries import CDF_LEVELS, Summaries
from harness.truth.cdfs import MAX_SCORE, RESOLUTION, tabulated

# A node with more of the mass is a true atom; lighter ones stand for the stretch around them.
ATOM_MASS = 0.02
NEGLIGIBLE_TAIL = 1e-6
CURVE_POINTS = 200
MAX_KNOTS = 2**20  # 24 MiB in a study's store
KNOTS_A_VARIABLE = (32, 2**14)  # from one round of checks, to several thousand atoms


class Marginals(ABC):
    moments: Floats  # (V, 3) mean, variance and fourth central moment; NaN where there is none
    has_atoms = True  # unless they are known to have none

    @abstractmethod
    def cdf(self, rows: Integers, points: Floats) -> Floats:
        """Return the CDFs of these variables, each at its row of points."""

    @abstractmethod
    def quantile(self, row: int, levels: Floats) -> Floats: ...

    def quantiles(self, levels: Floats) -> Floats:
        """Return an array (V, levels)."""
        return np.array([self.quantile(row, levels) for row in range(len(self.moments))])

    def knots(self, tolerance: float) -> tuple[Floats, float]:
        """Return the CDFs as `Truth.cdf_knots`, and their misfit if that passes the tolerance."""
        most = int(np.clip(MAX_KNOTS // len(self.moments), *KNOTS_A_VARIABLE))

        def of_one(row: int) -> tuple[Floats, float]:
            def cdf(points: Floats) -> Floats:
                return self.cdf(np.array([row]), points[None])[0]

            quantile = partial(self.quantile, row)
            curve, misfit = tabulated(cdf, quantile, tolerance, most, has_atoms=self.has_atoms)
            return np.vstack((np.full(curve.shape[1], row), curve)), misfit

        curves, misfits = zip(*map(of_one, range(len(self.moments))), strict=True)
        return np.hstack(curves), max(misfits)

    def table(self, points: Floats) -> Floats:
        return np.hstack((self.moments[:, :2], self.cdf(np.arange(len(points)), points)))

    def draw_variances(self, table: Floats) -> Floats:
        _, variance, fourth = self.moments.T
        spreads = table * (1 - table)
        spreads[:, 0], spreads[:, 1] = variance, fourth - variance**2
        return np.maximum(spreads, 0)

    def scales(self, columns: int) -> Floats:
        """Return the units of error. Without the moments for one, the quartiles' gap serves."""
        _, variance, fourth = self.moments.T
        if np.isnan(variance).any():
            gaps = np.diff(self.quantiles(np.array([0.25, 0.75])))[:, 0]
            variance = np.where(np.isnan(variance), gaps**2, variance)
        scales = np.ones((len(variance), columns))
        scales[:, 0], scales[:, 1] = (
            np.sqrt(variance),
            np.sqrt(np.fmax(fourth - variance**2, variance**2)),
        )
        return np.where(
            scales[:, :1] > 1e-12 * np.abs(np.nan_to_num(self.moments[:, :1])), scales, 1.0
        )

    def gap_to(self, other: "Marginals", rows: Any = np.s_[:]) -> float:
        """Return their largest difference in these rows, in units of error."""
        points = self.quantiles(CDF_LEVELS)
        gaps = np.abs(self.table(points) - other.table(points)) / self.scales(2 + len(CDF_LEVELS))
        return float(np.nanmax(gaps[rows], initial=0.0))


class Normals(Marginals):
    def __init__(self, means: Floats, variances: Floats) -> None:
        self.moments = np.column_stack((means, variances, 3 * variances**2))

    def cdf(self, rows: Integers, points: Floats) -> Floats:
        from scipy.special import ndtr

        means, variances = self.moments[rows, :1], self.moments[rows, 1:2]
        return np.where(variances > 0, ndtr((points - means) / np.sqrt(variances)), points >= means)

    def quantiles(self, levels: Floats) -> Floats:
        from scipy.special import ndtri

        return self.moments[:, :1] + np.sqrt(self.moments[:, 1:2]) * ndtri(levels)

    def quantile(self, row: int, levels: Floats) -> Floats:
        return self.quantiles(levels)[row]

    def knots(self, tolerance: float) -> tuple[Floats, float]:
        scores = np.array([-MAX_SCORE, MAX_SCORE])
        values = self.moments[:, :1] + np.sqrt(self.moments[:, 1:2]) * scores
        rows = np.arange(len(values))[:, None]
        return np.reshape(np.broadcast_arrays(rows, values, scores), (3, -1)), 0.0


class ScipyLaws(Marginals):
    def __init__(self, laws: Iterable[Any], of: Law | None = None) -> None:
        """A model that is one such law inverts it more safely than SciPy does."""
        self._laws, self._inverse = list(laws), of and of.quantile
        self.has_atoms = bool(of and of.is_discrete)
        mean, variance, excess = np.array([law.stats(moments="mvk") for law in self._laws], float).T
        moments = np.column_stack((mean, variance, (excess + 3) * variance**2))
        self.moments = np.where(np.isfinite(moments), moments, np.nan)

    def cdf(self, rows: Integers, points: Floats) -> Floats:
        return np.array([self._laws[row].cdf(at) for row, at in zip(rows, points, strict=True)])

    def quantile(self, row: int, levels: Floats) -> Floats:
        return np.asarray((self._inverse or self._laws[row].ppf)(levels), float)


class Nodes(Marginals):
    """Each variable as weighted values: a quadrature rule, a few states, or draws."""

    def __init__(
        self,
        rules: Iterable[tuple[Floats, Floats]],
        *,
        is_discrete: bool = False,
        has_tails: bool = False,
    ) -> None:
        """With `has_tails`, a moment that still grows at the outermost nodes does not exist."""
        self._curves, moments = [], []
        for values, weights in rules:
            shares, is_live = weights / weights.sum(), weights > 0
            values = np.where(is_live, values, values[shares.argmax()])
            mean = shares @ values
            terms = shares * np.abs(values - mean) ** np.array([[1], [2], [4]])
            sums, edge = terms.sum(axis=1), len(values) // 50
            outermost = terms[:, :edge].sum(axis=1) + terms[:, len(values) - edge :].sum(axis=1)
            exists = ~(has_tails & (outermost > NEGLIGIBLE_TAIL * sums)) & np.isfinite(sums)
            moments.append(np.where(exists, [mean, *sums[1:]], np.nan))
            self._curves.append(_cdf_curve(values[is_live], shares[is_live], is_discrete))
        self.moments = np.array(moments)

    def cdf(self, rows: Integers, points: Floats) -> Floats:
        pairs = zip(points, (self._curves[row] for row in rows), strict=True)
        return np.array([np.interp(at, values, cdf, 0, 1) for at, (values, cdf) in pairs])

    def quantile(self, row: int, levels: Floats) -> Floats:
        values, cdf = self._curves[row]
        found = np.interp(levels, cdf, values)
        # Inside an atom's jump, rounding may fall just short of the atom.
        is_short = np.interp(found, values, cdf, 0, 1) < levels - 1e-9
        return np.where(is_short, np.nextafter(found, np.inf), found)


def _cdf_curve(values: Floats, shares: Floats, is_discrete: bool) -> tuple[Floats, Floats]:
    distinct, which, repeats = np.unique(values, return_inverse=True, return_counts=True)
    masses = np.bincount(which, shares)
    is_discrete |= bool((distinct == distinct.round()).all() and distinct[-1] < 2**40)
    is_atom = is_discrete | ((masses > ATOM_MASS) & (repeats > 1))
    below = masses.cumsum() - masses
    places = np.append(distinct, np.nextafter(distinct[is_atom], -np.inf))
    cdf = np.append(below + np.where(is_atom, masses, masses / 2), below[is_atom])
    order = np.argsort(places, kind="stable")
    return places[order], cdf[order]


class Expected(NamedTuple):
    means: Floats
    variances: Floats
    precision: float  # in deviations


def expected_over(expectations: Expectations, rules: Iterable[tuple[Floats, Floats]]) -> Expected:
    """Average over rules, each of values (V, n) and weights. Their spread is the error."""
    means, variances = [], []
    for values, weights in rules:
        shares = weights[weights > 0] / weights.sum()
        results = expectations.evaluate(values[:, weights > 0])
        means.append(results @ shares)
        variances.append((results - means[-1][:, None]) ** 2 @ shares)
    variance = np.mean(variances, axis=0)
    errors = np.std(means, axis=0) / np.sqrt(max(len(means) - 1, 1) * np.maximum(variance, 1e-20))
    return Expected(np.mean(means, axis=0), variance, 3.5 * float(errors.max()))


def by_transform(
    dimension: int, transform: Callable[[Floats], Floats]
) -> Callable[[Expectations], Expected]:
    """Integrate by a map from uniforms to exact draws."""
    return lambda expectations: expected_over(
        expectations,
        ((transform(cube), np.ones(cube.shape[1])) for cube in even_uniforms(dimension)),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    origin: str
    marginals: Marginals
    expect: Callable[[Expectations], Expected]
    log_evidence: float | None
    log_mass: float | None = None  # this and the next are as in Truth
    route: str = ""
    precision: float = 1e-9
    curve_points: int = CURVE_POINTS  # for densities; 0 when there are none to draw

    def truth(self, summaries: Summaries, expectations: Expectations) -> Truth:
        points, knots = np.tile(summaries.states, (len(summaries.variables), 1)), None
        precision = self.precision
        if len(summaries.levels):
            points = self.marginals.quantiles(summaries.levels)
            # A quarter, so that the knots add little to the solution's own error.
            knots, misfit = self.marginals.knots(max(precision / 4, RESOLUTION))
            precision = max(precision, misfit)
        table = self.marginals.table(points)
        tables = [
            table,
            self.marginals.draw_variances(table),
            self.marginals.scales(table.shape[1]),
        ]
        if expectations.count:
            means, variances, error = self.expect(expectations)
            precision = max(precision, error)
            extra = (
                means,
                variances,
                np.where(variances > 1e-24 * means**2, np.sqrt(variances), 1.0),
            )
            tables = [
                np.vstack((part, more[:, None].repeat(table.shape[1], axis=1)))
                for part, more in zip(tables, extra, strict=True)
            ]
        values, draw_variances, scales = map(summaries.pack, tables)
        scales[summaries.quantities.is_probability] = 1.0
        return Truth(
            origin=self.origin,
            values=values,
            draw_variances=draw_variances,
            scales=scales,
            cdf_knots=knots,
            precision=precision,
            log_evidence=self.log_evidence,
            log_mass=self.log_mass,
            route=self.route,
            densities=self._densities(summaries) if self.curve_points else {},
        )

    def _densities(self, summaries: Summaries) -> dict[str, Series]:
        rows = np.flatnonzero(summaries.asked)[:6]
        low, high = self.marginals.quantiles(np.array([0.001, 0.999]))[rows].T
        edges = np.linspace(low, high, self.curve_points + 1, axis=1)
        heights = np.diff(self.marginals.cdf(rows, edges)) / np.diff(edges)
        return {
            summaries.variables[row]: Series("value", (at[1:] + at[:-1]) / 2, height)
            for row, at, height in zip(rows, edges, heights, strict=True)
            if at[-1] > at[0]
        }
