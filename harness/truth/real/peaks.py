"""Looking for mass on a truth's behalf, and telling whether the truth has it.

Only the density is believed. A point, whoever offers it, is no more than a place to look.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product

import numpy as np

from harness.errors import Declined, InputError, NoAnswer
from harness.estimate import Estimate, Floats, Statistic, Truth
from harness.kernels.compiler import working_seconds
from harness.methods.continuous.coordinate_ascent import (
    LogDensity,
    Summits,
    ascend,
    finite,
    forgiving,
)
from harness.methods.continuous.quadrature.meter import NODE_SECONDS, TIMED_POINTS
from harness.methods.continuous.quadrature.scan import MAX_SCAN, MAX_SCANNED_DIMENSION, scan
from harness.methods.continuous.smc.sampler import SequentialMonteCarlo
from harness.problems.continuous.model import ContinuousModel, log_normal
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.cdfs import cdf_at

MAX_DIMENSION = 64  # beyond it, climbing an axis at a time takes too long
MAX_POINTS = 2**30  # stands for no limit
# The quickest counts, since a first call or a busy machine can make any one far too slow.
TIMINGS, MAX_TIMING_SHARE = 3, 0.1
MAX_PLACES = 2**14  # for one problem: a small share of what its truth took
MAX_DRAWS = 512  # of a trial's trace: they show a mode that holds 1% of its draws
CLIMBS, SWEEPS = 8, 20  # from the highest points, and as many from the least expected
WEIGHED_POINTS = 128  # around a peak; their median weight is then steady
# Half of those points have at least the median weight, so it is at most twice their mass.
MIN_EXCESS = 3.0
MIN_SHARE = 1e-5  # of the mass: the truth's CDFs are kept to a tenth of that


class MissedMass(NoAnswer):
    """The density has mass that a would-be truth lacks."""


def affordable_points(
    model: ContinuousModel, seconds: float, work: Callable[[Floats], object] | None = None
) -> int:
    """Return a power of two, so that the clock seldom changes what is done.

    The work at each point is the density, unless another is given.
    """
    points, times = model.scatter(np.random.default_rng(0), TIMED_POINTS), list[float]()
    while len(times) < TIMINGS and sum(times) <= MAX_TIMING_SHARE * max(seconds, 0):
        started = working_seconds()
        (work or partial(forgiving, model.log_density))(points)
        times.append(working_seconds() - started)
    each = min(times) / TIMED_POINTS + NODE_SECONDS
    return 2 ** int(np.log2(np.clip(seconds / each, 1, MAX_POINTS)))


def find_peaks(
    model: ContinuousModel, log_density: LogDensity, seconds: float, starts: Floats | None = None
) -> Summits:
    count = min(affordable_points(model, seconds), MAX_SCAN)
    return scan(
        model, partial(forgiving, log_density), np.random.default_rng(0), count, starts
    ).summits


def tempered_points(problem: ContinuousProblem, seconds: float) -> Floats:
    """Return where tempered particles go (D, n). Beyond a plane they find more than a scan does."""
    budget = Budget(samples=min(affordable_points(problem.model, seconds), MAX_SCAN))
    try:
        estimate = drive(SequentialMonteCarlo(), problem, budget, np.random.SeedSequence(0))
    except (Declined, NoAnswer, InputError):
        return np.empty((problem.model.dimension, 0))
    return as_points(problem.model, places_reached(problem, [estimate]))


def as_points(model: ContinuousModel, values: Floats) -> Floats:
    """Leave out the values (V, n) that are outside the support."""
    points = model.unconstrain(values)
    return np.ascontiguousarray(points[:, np.isfinite(points).all(axis=0)])


def places_reached(problem: Problem, estimates: Iterable[Estimate | None]) -> Floats:
    """Return values (V, n): each estimate's mode, or its means, quantiles and draws."""
    assert isinstance(problem, ContinuousProblem)
    count, statistic = len(problem.model.variables), problem.quantities.statistic
    places = [np.empty((count, 0))]
    for estimate in estimates:
        if estimate is None or estimate.values is None:
            continue
        centre = estimate.values[np.isin(statistic, (Statistic.MEAN, Statistic.MODE))][:, None]
        places.append(centre)
        if (quantiles := estimate.cdf_points) is not None:
            is_small = count <= MAX_SCANNED_DIMENSION
            places.append(np.array(list(product(*quantiles))).T if is_small else quantiles)
        if trace := estimate.trace:
            draws = trace.draws.reshape(-1, len(trace.columns))
            draws = draws[:: len(draws) // MAX_DRAWS + 1].T
            # A stored trace may hold only some of the variables.
            places.append(centre.repeat(draws.shape[1], axis=1))
            places[-1][trace.columns] = draws
    values = np.hstack(places)
    values = values[:, np.isfinite(values).all(axis=0)]
    return values[:, :: values.shape[1] // MAX_PLACES + 1]


def missed_peaks(model: ContinuousModel, truth: Truth, points: Floats) -> Floats:
    """Return the peaks (D, m) near these points (D, n) that hold mass which the truth lacks.

    The mass around a peak cannot exceed what any one marginal gives to that stretch of values.
    """
    if truth.log_mass is None or truth.cdf_knots is None or model.dimension > MAX_DIMENSION:
        return points[:, :0]
    density, knots = partial(forgiving, model.log_density), truth.cdf_knots
    heights = finite(density(points))
    if not (is_live := heights > -np.inf).any():
        return points[:, :0]
    points, heights = np.ascontiguousarray(points[:, is_live]), heights[is_live]
    shares = cdf_at(knots, np.nan_to_num(model.constrain(points)))
    surprises = heights - np.log(np.minimum(shares, 1 - shares).clip(1e-12)).sum(axis=0)
    at = np.unique(np.argsort([-heights, -surprises])[:, :CLIMBS])
    starts = Summits(points[:, at], heights[at], 1e-6 * np.abs(points[:, at]) + 1e-9)
    peaks, _, widths = ascend(density, starts, SWEEPS)
    noise = np.random.default_rng(0).standard_normal((model.dimension, WEIGHED_POINTS))
    is_missed = np.zeros(len(at), bool)
    for index, (peak, width) in enumerate(zip(peaks.T, widths.T, strict=True)):
        around = peak[:, None] + width[:, None] * noise
        log_weights = finite(density(around)) - log_normal(noise, 0.0, 1.0).sum(axis=0)
        share = np.exp(np.median(log_weights) + np.log(width).sum() - truth.log_mass)
        values = np.nan_to_num(model.constrain(around))
        low = np.nextafter(values.min(axis=1), -np.inf)
        held = np.diff(cdf_at(knots, np.column_stack((low, values.max(axis=1))))).min()
        is_missed[index] = share > MIN_EXCESS * (held + max(truth.precision / 4, MIN_SHARE))
    return peaks[:, is_missed]


def refuse_missed(model: ContinuousModel, truth: Truth, points: Floats) -> None:
    for peak in missed_peaks(model, truth, points).T:
        raise MissedMass(
            f"the density has mass near {model.name_point(peak)} that is missing from what was "
            f"found by {truth.origin.partition(':')[0]}"
        )
