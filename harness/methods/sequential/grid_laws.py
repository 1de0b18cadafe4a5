"""Laws on grids: their moments and CDFs, and the gap to the same on every other node."""

import numpy as np
from numpy.random import Generator

from harness.estimate import Estimate, Floats
from harness.methods.sequential.recursion import FilteredLaws, Rule
from harness.problems.continuous.summaries import CDF_LEVELS, Summaries

RULE_POINTS, RULES = 2**13, 4  # for an expectation, which may jump between two nodes
MIN_ERROR = 1e-7  # what the two filters share: rounding, and the mass beyond the grids


def trapezoid_weights(size: int, stride: int = 1) -> Floats:
    weights = np.zeros(size)
    weights[::stride], weights[[0, -1]] = stride, stride / 2
    return weights


class GridLaws(FilteredLaws):
    """Heights are densities with respect to a node's index, in which the grids are even."""

    def __init__(self, nodes: Floats, heights: Floats, log_evidences: Floats) -> None:
        """Take nodes (steps, size), and the fine and the coarse filter's heights and evidence."""
        self._nodes, self._heights = nodes, heights[0]
        self.log_evidence, indices = float(log_evidences[0]), np.arange(nodes.shape[1])
        below = heights[0].cumsum(axis=1) - (heights[0] + heights[0, :, :1]) / 2
        places = np.array([np.interp(CDF_LEVELS, row, indices) for row in below])
        self._points = _interpolated(nodes, _slopes(nodes), places)
        self._table = _summaries(nodes, heights[0], places)
        coarse = _summaries(nodes[:, ::2], 2 * heights[1, :, ::2], places / 2)
        variances, self._units = self._table[:, 1], np.ones(coarse.shape)
        self._units[:, 0], self._units[:, 1] = np.sqrt(variances), np.sqrt(2) * variances
        gaps = np.append(np.abs(self._table - coarse) / self._units, np.ptp(log_evidences))
        self.error = max(float(np.nan_to_num(gaps, nan=np.inf).max()), MIN_ERROR)

    def estimate(self, summaries: Summaries) -> Estimate:
        tables = np.zeros((2, summaries.rows, 2 + len(summaries.levels)))
        found = np.stack((self._table, self.error * self._units))
        tables[:, : len(self._table)] = found[:, :, : tables.shape[2]]
        return Estimate(
            values=summaries.pack(tables[0]),
            standard_errors=summaries.pack(tables[1]),
            cdf_points=summaries.reported(self._points),
            details={"grid_points": self._nodes.shape[1]},
        )

    def refined(self, step: int, points: int = RULE_POINTS) -> tuple[Floats, Floats]:
        """Return a midpoint rule of at least that many points, where a step's law has mass."""
        curves = np.stack((self._nodes[step], self._heights[step]))
        size = curves.shape[1]
        first, last = np.flatnonzero(curves[1] > 1e-16)[[0, -1]]
        first, last = max(first - 1, 0), min(last + 1, size - 1)
        places = np.linspace(first, last, 2 * max(points, 4 * size) + 1)[1::2]
        nodes, heights = _interpolated(curves, _slopes(curves), np.stack((places, places)))
        return nodes[heights > 0], heights[heights > 0]

    def rules(self, step: int) -> list[Rule]:
        nodes, weights = self.refined(step)
        return [(nodes[None, at::RULES], weights[at::RULES]) for at in range(RULES)]

    def draw_last(self, rng: Generator, count: int) -> Floats:
        nodes, weights = self.refined(-1)
        return rng.choice(nodes, (count, 1), p=weights / weights.sum())


def _summaries(nodes: Floats, heights: Floats, places: Floats) -> Floats:
    """Return each step's mean, variance, and CDF at these fractional indices."""
    masses = heights * trapezoid_weights(nodes.shape[1])
    means = (masses * nodes).sum(axis=1)
    variances = (masses * (nodes - means[:, None]) ** 2).sum(axis=1)
    # Euler and Maclaurin's correction, as the rule is only of second order up to an inner node.
    below = heights.cumsum(axis=1) - heights / 2 - _slopes(heights) / 12
    below -= below[:, :1]
    below /= below[:, -1:]
    return np.column_stack((means, variances, _interpolated(below, heights, places).clip(0, 1)))


def _slopes(rows: Floats) -> Floats:
    """Differentiate each row, to fourth order but for its ends."""
    slopes = np.gradient(rows, axis=1, edge_order=2)
    slopes[:, 2:-2] -= np.diff(slopes[:, 1:-1], 2) / 6
    return slopes


def _interpolated(values: Floats, slopes: Floats, places: Floats) -> Floats:
    """Hermite's cubic through each row, at that row's own fractional indices."""
    at = np.nan_to_num(places).astype(int).clip(0, values.shape[1] - 2)
    rows, along = np.arange(len(values))[:, None], places - at
    rise = values[rows, at + 1] - values[rows, at]
    bend = (1 - along) * (slopes[rows, at] - rise) - along * (slopes[rows, at + 1] - rise)
    return values[rows, at] + along * (rise + (1 - along) * bend)
