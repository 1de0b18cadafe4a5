"""Weighted nodes for a density of one or two dimensions."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from harness.errors import NoAnswer
from harness.estimate import Floats, Integers
from harness.methods.continuous.coordinate_ascent import LogDensity, Summits, finite
from harness.methods.continuous.laplace.mixture import checked
from harness.methods.continuous.quadrature.lines import LADDER, PEAK_DEPTH, Lines, Shape, refine
from harness.methods.continuous.quadrature.plane import Plane
from harness.methods.continuous.quadrature.scan import extent, log_masses, on_ridges
from harness.problems.continuous.model import ContinuousModel

COARSENING = 3  # a coarse rule keeps every third node, and has nine times the error
MAX_REPAIRS = 20  # of a plane's lines; each may open a further stretch of a band
MIN_SHARE = 1e-40  # a lighter node may lie where the values, or users' functions, are not finite
MIN_FAULTY_SHARE = 1e-12  # a NaN beside less of the mass is taken for overflow


class Rule(NamedTuple):
    points: Floats  # (D, n)
    # (1 + 3 D, n) The first row sums to 1. Each other is a coarse rule, three for each axis.
    weights: Floats
    log_integral: float
    unresolved: float  # the share of the mass in cells that could not be made smooth
    branches: int  # the most peaks on one of a plane's lines

    def repeated(self, draws: int) -> "Rule":
        """Split heavy nodes into copies, at each of which a model draws its latents anew."""
        copies = np.ceil(self.weights[0] * draws).astype(np.int64).clip(1)
        weights = (self.weights / copies).repeat(copies, axis=1)
        return self._replace(points=self.points.repeat(copies, axis=1), weights=weights)


def integrate(
    model: ContinuousModel,
    log_density: LogDensity,
    summits: Summits,
    cells: int,
    rng: Generator,
    axis: int = 0,
) -> Rule:
    """Use about that many cells along `axis`. In a plane, a line crosses it at each node."""
    knots = _first_knots(log_density, summits, axis, cells, rng)
    plane = Plane(log_density, summits, axis, cells, rng) if model.dimension == 2 else None

    def evaluate(_: Integers, places: Floats) -> Floats:
        return plane.log_marginal(places) if plane else log_density(places[None])

    for _ in range(MAX_REPAIRS):
        line, least = np.zeros(len(knots), int), np.r_[-np.inf]
        outer, (unresolved,) = refine(evaluate, line, knots, cells, least)
        if not (plane and plane.repair(outer)):
            break
        knots = outer.places
    branches = plane.branches if plane else 1
    lines, points, spans = outer, outer.places[None], _spans(outer)
    if plane:
        lines, places, shares = plane.nodes()
        own = outer.places.searchsorted(places)
        unresolved += (spans[0] * Shape.of(outer).densities)[own] @ shares
        inner, across = _spans(lines), spans[:, own[lines.line]]
        points = np.stack((places[lines.line], lines.places))[:: -1 if axis else 1]
        spans = np.vstack((across * inner[0], inner[1:] * across[0]))
    heights = finite(lines.heights)
    weights = spans * np.exp(heights - heights.max())
    if not 0 < (total := weights[0].sum()) < np.inf:
        raise NoAnswer("the density is too narrow or too wide for double precision")
    _refuse_faults(model, lines, points, weights[0] / total)
    kept = weights[0] > MIN_SHARE * total
    log_integral = float(heights.max() + np.log(total))
    return Rule(
        points[:, kept], weights[:, kept] / total, log_integral, float(unresolved), branches
    )


def smoother_axis(summits: Summits) -> int:
    """Return the axis along which a ridge's peaks follow each other, as on a function's graph."""
    ranks = summits.points.argsort(axis=1).argsort(axis=1)
    jumps = [np.abs(np.diff(ranks[:, own.argsort()])).sum() for own in ranks]
    return int(np.argmin(jumps))


def _first_knots(
    log_density: LogDensity, summits: Summits, axis: int, cells: int, rng: Generator
) -> Floats:
    """Return each peak, ladders on the heaviest, and an even grid. No two seeds share a rule."""
    places, widths = summits.points[axis], summits.widths[axis]
    few = cells // (4 * len(LADDER)) + 1
    ladders = places[:few, None] + widths[:few, None] * (LADDER + rng.uniform(-0.5, 0.5))
    centre, spread = (part[axis] for part in extent(summits))
    even = (np.arange(cells // 8) + rng.random()) / (cells // 8)
    if len(summits.points) == 2:
        # A line is dear. A peak that moves no variance gets none, and a few will do for a ridge.
        leverage = (((summits.points - extent(summits)[0]) / extent(summits)[1]) ** 2).sum(axis=0)
        matters = log_masses(summits) + np.log1p(leverage) > log_masses(summits)[0] - PEAK_DEPTH
        places, is_ridge = places[matters], on_ridges(log_density, summits.take(matters))
        places = np.append(places[~is_ridge], rng.permutation(places[is_ridge])[: cells // 2])
    return np.concatenate((places, ladders.ravel(), centre + 5 * spread * (2 * even - 1)))


def _spans(lines: Lines) -> Floats:
    """Return the weights (4, n) of the trapezoid rule and of its coarse rules."""
    spans = np.zeros((1 + COARSENING, len(lines.line)))
    spans[0] = lines.spans
    for first in range(COARSENING):
        kept = np.s_[first::COARSENING]
        spans[1 + first, kept] = lines.take(kept).spans
    # Past the foot of a peak the nodes end abruptly, and a coarse cell must not reach on beyond.
    return np.minimum(spans, 2 * np.convolve(spans[0], np.ones(COARSENING), "same"))


def _refuse_faults(model: ContinuousModel, lines: Lines, points: Floats, shares: Floats) -> None:
    """Refuse a stretch of NaN or +∞ that cuts into the mass. A single one may be a pole."""
    if not (is_faulty := ~(lines.heights < np.inf)).any():
        return
    # The cells shrink towards such an edge, so its neighbour is judged by a typical cell.
    heights, heaviest = finite(lines.heights), shares.argmax()
    is_high = (heights > heights[heaviest] + np.log(MIN_FAULTY_SHARE)) & (shares > MIN_SHARE)
    for side in (1, -1):
        is_cut = is_faulty & np.roll(is_faulty, side) & np.roll(is_high, -side)
        at = np.flatnonzero(is_cut & (lines.line == np.roll(lines.line, -side)))[:1]
        if len(at):
            checked(model, model.log_density(points[:, at]), points[:, at])
