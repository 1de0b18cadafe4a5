"""A search for mass that shares nothing with the samplers' fit.

A shifted lattice is laid over the prior, over all scales around the start, and then over the mass
found so far. Each point that is as high as its neighbours is climbed, however low it lies: it may
be on the foot of a narrow peak.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from harness.errors import NoAnswer
from harness.estimate import Flags, Floats, Integers
from harness.methods.continuous.coordinate_ascent import LogDensity, Summits, ascend, finite
from harness.methods.continuous.laplace.mixture import checked
from harness.problems.continuous.model import ContinuousModel

type View = Callable[[Floats], Floats]  # from the unit cube to points, rising along each axis

MAX_SCANNED_DIMENSION = 2  # beyond it a scan is a search, but not a dense one
MAX_SCAN = 2**18  # points: about a second of a compiled PyMC model
SCATTERED_POINTS, PRIOR_KNOTS = 256, 17  # enough for the rough quantiles of each coordinate
MIN_SCALE, MAX_SCALE = 1e-9, 1e9
SHARES = (0.45, 0.1, 0.45)  # of the points: for the prior, all scales, and the mass found
GENERATORS = 8  # tried for a lattice; the best of them leaves no wide gaps
MAX_NEIGHBOURS = 32  # in five dimensions a slope then seldom passes for a peak
FIRST_SWEEPS, LAST_SWEEPS = 4, 40  # for every peak, and then for those that matter
RIDGE_DROP = 0.15  # in log density, a width along both axes from a peak; 1 on a round one
RIDGE_SHARE = 0.75  # of the peaks: separate ones that slant can pass for a ridge's, but not so many
MAX_ROUNDS, NEW_WIDTHS = 3, 4.0  # over the mass found; a peak that far from all the others is new
MIN_RIVALS, RIVAL_DEPTH = 3, 10.0  # peaks that near in log mass look like the best of mere noise
POINTS_A_CLIMB = 30  # of the scan, for each dimension: climbing then costs less than scanning
MIN_LOG_MASS = -40.0  # beside the heaviest peak's. Even far out, a lighter one moves no variance


class Scan(NamedTuple):
    summits: Summits  # heaviest first
    is_crowded: bool  # it had more peaks than it could climb, or its last round still found one


def scan(
    model: ContinuousModel,
    log_density: LogDensity,
    rng: Generator,
    count: int,
    starts: Floats | None = None,
) -> Scan:
    """Return the peaks that about `count` points reveal. `starts` (D, n) add to them."""
    scattered = model.scatter(rng, SCATTERED_POINTS)
    scattered = scattered[:, np.isfinite(scattered).all(axis=0)]
    levels, start = np.linspace(0, 1, PRIOR_KNOTS), scattered[:, :1]
    quantiles = np.quantile(scattered, levels, axis=1).T
    reach, are_whole = np.arcsinh(MAX_SCALE / MIN_SCALE), []

    def prior(cube: Floats) -> Floats:
        return np.array([np.interp(u, levels, own) for u, own in zip(cube, quantiles, strict=True)])

    def all_scales(cube: Floats) -> Floats:
        return start + MIN_SCALE * np.sinh(reach * (2 * cube - 1))

    def peaks(view: View, share: float) -> Summits:
        found, is_whole = _peaks(
            log_density, view, model.dimension, max(int(share * count), 8), rng
        )
        are_whole.append(is_whole or view is all_scales)
        return found

    given = start if starts is None else np.hstack((start, starts))
    known = Summits(given, finite(log_density(given)), 1e-6 * np.abs(given) + MIN_SCALE)
    known = ascend(log_density, known, LAST_SWEEPS if starts is not None else 2 * FIRST_SWEEPS)
    found = joined(known, peaks(prior, SHARES[0]), peaks(all_scales, SHARES[1]))
    if not np.isfinite(found.heights).any():
        checked(model, model.log_density(start), start)  # raises the error of users' code, if any
        raise NoAnswer(
            f"{model.name}: the density is zero at every point tried. Check that the data are "
            "possible, or give the model a starting point inside its support."
        )
    found = _heaviest(log_density, found, count)
    for rounds in range(MAX_ROUNDS):
        earlier = found
        found = _heaviest(log_density, joined(found, peaks(_around(found), SHARES[2])), count)
        rivals = _rivals(log_density, found)
        if len(rivals.heights) < 2 or on_ridges(log_density, rivals).mean() >= RIDGE_SHARE:
            return Scan(found, False)
        if not all(are_whole) and len(rivals.heights) >= MIN_RIVALS:
            break
        # Where there are several modes there may be more, so look until a round finds none.
        gaps = np.abs(rivals.points[..., None] - earlier.points[:, None]) / rivals.widths[..., None]
        is_new = (gaps > NEW_WIDTHS).any(axis=0).all(axis=1)
        if rounds and not is_new.any():
            return Scan(found, False)
    return Scan(found, True)


def _rivals(log_density: LogDensity, summits: Summits) -> Summits:
    """Return the heaviest peak, and the heavy ones that lie across a valley from it."""
    heavy = summits.take(log_masses(summits) > log_masses(summits)[0] - RIVAL_DEPTH)
    first = heavy.points[:, :1]
    between = [finite(log_density(first + share * (heavy.points - first))) for share in (0.3, 0.8)]
    is_apart = np.minimum(*between) < np.minimum(heavy.heights, heavy.heights[0]) - RIDGE_DROP
    return heavy.take(np.append(0, np.flatnonzero(is_apart)))


def _around(summits: Summits) -> View:
    """Cover ten widths of a peak and three deviations of the peaks' places, the middle best."""
    summits = summits.take(log_masses(summits) > log_masses(summits)[0] - RIVAL_DEPTH)
    centre = summits.points.mean(axis=1, keepdims=True)
    reach = np.hypot(3 * summits.points.std(axis=1), 10 * np.median(summits.widths, axis=1))
    reach = np.maximum(reach, 10 * summits.widths[:, 0])
    return lambda cube: centre + reach[:, None] * np.sinh(3 * cube - 1.5) / np.sinh(1.5)


def on_ridges(log_density: LogDensity, summits: Summits) -> Flags:
    """Mark the peaks of a plane that are only points of a slanting ridge, or of a plateau."""
    slants = np.ones((2, len(summits.points), 1))
    slants[1, 0] = -1
    corners = (summits.points + summits.widths * slant for slant in slants)
    return np.fmax(*map(log_density, corners)) > summits.heights - RIDGE_DROP


def joined(*parts: Summits) -> Summits:
    return Summits(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def log_masses(summits: Summits) -> Floats:
    """Up to a constant. On a slanting ridge, this is only the mass of a short stretch."""
    return summits.heights + np.log(summits.widths).sum(axis=0)


def extent(summits: Summits) -> tuple[Floats, Floats]:
    """Return the rough mean and deviation (D, 1) of the mass on the peaks."""
    shares = np.exp(log_masses(summits) - log_masses(summits).max())
    centre = np.average(summits.points, 1, shares, keepdims=True)
    squares = (summits.points - centre) ** 2 + summits.widths**2
    return centre, np.sqrt(np.average(squares, 1, shares, keepdims=True))


def _lattice(dimension: int, count: int, rng: Generator) -> tuple[Floats, Integers]:
    """Return a rank-1 lattice (D, n) in the unit cube, and the index offsets of neighbours."""

    def lengths(generator: Integers) -> Floats:
        steps = np.outer(generator / count, np.arange(1, count // 2))
        return ((steps - steps.round()) ** 2).sum(axis=0)

    tried = rng.integers(1, count, (GENERATORS if dimension > 1 else 1, dimension))
    tried[:, 0] = 1
    generator = max(tried, key=lambda one: lengths(one).min())
    nearest = 1 + np.argsort(lengths(generator))[: min(3**dimension - 1, MAX_NEIGHBOURS) // 2]
    cube = (np.outer(generator / count, np.arange(count)) + rng.random((dimension, 1))) % 1
    return cube, np.append(nearest, -nearest)


def _peaks(
    log_density: LogDensity, view: View, dimension: int, count: int, rng: Generator
) -> tuple[Summits, bool]:
    """Also tell whether every peak of the lattice was climbed."""
    cube, offsets = _lattice(dimension, count, rng)
    heights = finite(log_density(view(cube)))
    around = np.max([np.roll(heights, offset) for offset in offsets], axis=0)
    at = rng.permutation(np.flatnonzero((heights >= around) & (heights > -np.inf)))
    # If there are too many to climb: the highest, and those that stand out most.
    most = count // (2 * POINTS_A_CLIMB * dimension) + 2
    orders = np.argsort([-heights[at], (around - heights)[at]], kind="stable")
    at, is_whole = at[np.unique(orders[:, :most])], bool((heights > around).sum() <= most)
    points, step = view(cube[:, at]), count ** (-1 / dimension) / 4
    widths = np.maximum(view(cube[:, at] + step) - view(cube[:, at] - step), 1e-300)
    return ascend(log_density, Summits(points, heights[at], widths), FIRST_SWEEPS), is_whole


def _heaviest(log_density: LogDensity, found: Summits, count: int) -> Summits:
    """Climb further from the distinct peaks that may hold mass, and return those that do."""
    most = count // (LAST_SWEEPS * POINTS_A_CLIMB // 4 * len(found.points) ** 2) + 4
    found = _distinct(found.take(found.heights > -np.inf), 4 * most)
    best = ascend(log_density, found.take(np.arange(len(found.heights))[:most]), LAST_SWEEPS, 0.05)
    found = _distinct(joined(best, found.take(np.arange(len(found.heights))[most:])), 4 * most)
    is_heavy = log_masses(found) >= log_masses(found)[0] + MIN_LOG_MASS
    return found.take(is_heavy | (found.heights == found.heights.max()))


def _distinct(summits: Summits, most: int) -> Summits:
    """Of peaks that lie within each other's widths, keep the heaviest."""
    points, _, widths = summits
    kept: list[int] = []
    left = np.argsort(-log_masses(summits), kind="stable")
    while len(left) and len(kept) < most:
        kept.append(first := left[0])
        reach = np.minimum(widths[:, left], widths[:, [first]])
        left = left[(np.abs(points[:, left] - points[:, [first]]) > reach).any(axis=0)]
    # The highest is the mode, however little it holds.
    return summits.take(np.array(list(dict.fromkeys([*kept, summits.heights.argmax()]))))
