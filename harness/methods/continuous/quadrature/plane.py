"""Integrating one coordinate out of a plane, along lines.

Each line climbs to its own peaks from its neighbours', so a thin curved ridge costs little more
than a round hill.
"""

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats, Integers
from harness.methods.continuous.coordinate_ascent import (
    MIN_RELATIVE_STEP,
    LogDensity,
    Summits,
    ascend,
    finite,
)
from harness.methods.continuous.quadrature.lines import LADDER, PEAK_DEPTH, Lines, Shape, refine
from harness.methods.continuous.quadrature.scan import MIN_LOG_MASS, extent, joined, log_masses

MAX_BRANCHES = 32  # the peaks that a line hands on to its neighbours
SEED_SWEEPS = 12  # a smooth peak takes two or three
NODES_AT_ONCE = 2**15  # so that a batch of lines stays in the processor's cache
MIN_DIP = 0.03  # in log mass: more than the error of a line that missed nothing


class Plane:
    """Integrates out one coordinate. Its own points have the other one first."""

    def __init__(
        self, log_density: LogDensity, summits: Summits, axis: int, cells: int, rng: Generator
    ) -> None:
        turn = np.s_[:: -1 if axis else 1]
        self._log_density: LogDensity = lambda points: log_density(points[turn])
        # A jump across the lines, as in a CDF, costs a line's weight; jumps along them cancel.
        self._cells, self._rng = int(2.5 * cells**0.65), rng
        self._summits = Summits(summits.points[turn], summits.heights, summits.widths[turn])
        self._seeds, self.branches = self._summits, 1  # the most peaks on a line so far
        self._middles = np.empty((3, 0))  # of each line: its place, mean and deviation
        self._batches: list[tuple[Lines, Floats, Floats]] = []
        self._log_masses: dict[float, float] = {}  # by the line's place

    def nodes(self) -> tuple[Lines, Floats, Floats]:
        """Return all the lines, with the place of each and its unresolved share."""
        lines, places, shares = zip(*self._batches, strict=True)
        firsts = np.cumsum([0, *map(len, places)])
        renumbered = (
            one._replace(line=one.line + at) for one, at in zip(lines, firsts, strict=False)
        )
        whole = Lines(*map(np.concatenate, zip(*renumbered, strict=True)))
        every = np.concatenate(places)
        is_latest = np.zeros(len(every), bool)  # a repaired line is there twice
        is_latest[len(every) - 1 - np.unique(every[::-1], return_index=True)[1]] = True
        return whole.take(is_latest[whole.line]), every, np.concatenate(shares) * is_latest

    def log_marginal(self, places: Floats) -> Floats:
        new = np.array([place for place in places if place not in self._log_masses])
        for first in range(0, len(new), size := NODES_AT_ONCE // self._cells):
            self._integrate(new[first : first + size])
        return np.array([self._log_masses[place] for place in places])

    def repair(self, marginal: Lines) -> bool:
        """Try again the lines in dips or beyond edges, which may have had poor neighbours then.

        Tell whether any gained mass.
        """
        heights = marginal.heights
        sides = np.stack((np.roll(heights, 1), np.roll(heights, -1)))
        is_low = (heights + MIN_DIP < sides.min(axis=0)) | (heights == -np.inf)
        is_low &= sides.max(axis=0) > heights.max() - PEAK_DEPTH
        for place in marginal.places[is_low]:
            del self._log_masses[place]
        return bool((self.log_marginal(marginal.places[is_low]) > heights[is_low] + MIN_DIP).any())

    def _integrate(self, places: Floats) -> None:
        def evaluate(line: Integers, along: Floats) -> Floats:
            return self._log_density(np.stack((places[line], along)))

        centre, spread = extent(self._summits)
        lengths = np.abs(places - centre[0]) + spread[0]
        least = log_masses(self._summits)[0] + MIN_LOG_MASS - np.log(lengths)
        for reach in (1, 3, 3):
            known, cells = self.branches, int(self._cells * self.branches**0.75)
            lines, unresolved = refine(evaluate, *self._knots(places, reach), cells, least)
            self._remember(places, lines, shape := Shape.of(lines), least)
            # What one line has found, a further branch or a band's course, the others may need.
            is_blind = reach == 1 and not self._batches and np.isinf(shape.log_masses).any()
            if self.branches == known and not is_blind:
                break
        self._batches.append((lines, places, unresolved))
        self._log_masses.update(zip(places, shape.log_masses, strict=True))

    def _knots(self, places: Floats, reach: int) -> tuple[Integers, Floats]:
        """Return lines and knots: the peaks of `reach` lines each way, their own, and a grid."""
        count, seeds = len(places), self._seeds.take(np.argsort(self._seeds.points[0]))
        window = reach * self.branches
        near = seeds.points[0].searchsorted(places)[:, None] + np.arange(-window, window)
        strangers = self._rng.integers(len(seeds.heights), size=(count, 1 if self._batches else 2))
        near = np.hstack((near.clip(0, len(seeds.heights) - 1), strangers))
        along, widths = seeds.points[1, near], seeds.widths[1, near]
        whole = [np.full(count, part[1, 0]) for part in extent(self._summits)]
        centre, spread = whole
        if self._middles.size:  # this one follows a band that has hard edges, and so no slope
            known, *middles = self._middles[:, np.argsort(self._middles[0])]
            centre, spread = (np.interp(places, known, part) for part in middles)
        along, widths = np.column_stack((along, centre)), np.column_stack((widths, spread))
        line = np.arange(count).repeat(along.shape[1])
        points = np.stack((places[line], along.ravel()))
        starts = Summits(points, finite(self._log_density(points)), np.tile(widths.ravel(), (2, 1)))
        is_free = np.tile([[False], [True]], len(line))
        tops = ascend(self._log_density, starts, SEED_SWEEPS, 0.5, is_free)
        tops = tops.take(np.lexsort((tops.points[1], line)))
        at, widths = tops.points[1], tops.widths[1]
        is_new = (np.diff(line, prepend=-1) != 0) | (np.diff(at, prepend=0) > widths)
        is_new |= widths < np.roll(widths, 1) / 4
        widths = np.maximum(widths, 10 * MIN_RELATIVE_STEP * np.abs(at))
        shifts = self._rng.uniform(-0.5, 0.5, (len(at), 1))
        ladders = (at[:, None] + widths[:, None] * (LADDER + shifts))[is_new]
        size = self._cells // 8
        even = (np.arange(size) + self._rng.random((count, 1))) / size
        grids = whole[0][:, None] + 3 * whole[1][:, None] * (2 * even - 1)
        # A knot that many lines shared would be a step in the CDF.
        seeded = starts.points[1] + starts.widths[1] * shifts[:, 0]
        owners = line, line[is_new].repeat(len(LADDER)), np.arange(count).repeat(size)
        return np.concatenate(owners), np.concatenate((seeded, ladders, grids), axis=None)

    def _remember(self, places: Floats, lines: Lines, shape: Shape, least: Floats) -> None:
        deviations, is_live = np.sqrt(shape.variances), shape.log_masses > least
        middles = np.stack((places, shape.means, deviations))[:, is_live & (deviations > 0)]
        self._middles = np.hstack((self._middles, middles))
        at = shape.peaks
        at = at[(shape.heights[at] > -PEAK_DEPTH) & is_live[lines.line[at]]]
        at = at[np.lexsort((-shape.heights[at], lines.line[at]))]
        ranks = np.arange(len(at)) - lines.line[at].searchsorted(lines.line[at])
        at, line = at[ranks < MAX_BRANCHES], lines.line[at[ranks < MAX_BRANCHES]]
        widths = np.abs(shape.curvatures[at]) ** -0.5
        widths = np.where(widths > 0, np.minimum(widths, deviations[line]), deviations[line])
        points = np.stack((places[line], lines.places[at]))
        self._seeds = joined(
            self._seeds, Summits(points, lines.heights[at], np.tile(widths, (2, 1)))
        )
        is_heavy = (shape.log_masses > least - MIN_LOG_MASS - PEAK_DEPTH)[line]
        most = ranks[ranks < MAX_BRANCHES][is_heavy].max(initial=0) + 1
        self.branches = max(self.branches, int(most))
