"""Whether a density stays level, or falls too slowly, on some way out to infinity.

One coordinate is taken ever further out while the others climb, so the path follows any ridge.
The mass beside the path is its height times its widths: the neck of a funnel rises for ever, and
yet holds nothing. The integral is infinite if each doubling of the distance adds as much mass.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.methods.continuous.coordinate_ascent import (
    MIN_RELATIVE_STEP,
    LogDensity,
    Summits,
    ascend,
    finite,
    forgiving,
)
from harness.methods.continuous.laplace.mixture import MixtureComponent
from harness.methods.continuous.laplace.modes import MAX_DENSE_DIMENSION, Surface, climb, shape_at
from harness.problems.continuous.model import ContinuousModel

# In widths. They are close at first, since exp overflows at 710, and they end beyond any prior.
DISTANCES = 2.0 ** np.r_[1:12, 12:100:4]
MAX_DEPTH = 1e9  # in log density below the start: no plateau lies deeper
SLOPE_TOLERANCE = 1e-3  # Gamma(0.001, 0.001), the vaguest prior in use, falls by far more
MAX_FOLLOWED_DIMENSION = 12  # beyond it, only the axes that look level are followed
MAX_SUSPECTS, MAX_SCREENED_NUMBERS = 2, 2**18  # which take milliseconds
OBLIQUE_STEPS = 20  # of those distances, to 2⁴⁴: further out, rounding blurs an oblique ridge
MIN_REACH = 1e3  # of such a path, in multiples of its start: a shorter one says nothing of infinity
SCREENED_DISTANCE = 100.0  # in widths: a way that has fallen by then is not followed
SWEEPS = 12  # of the other coordinates at each distance, at most
SAFE_EXPONENT = 300.0  # exp(2x) is still a number


class Way(NamedTuple):
    """Out to infinity from a point, with what the density does there."""

    point: Floats
    axis: int
    sign: int
    how: str


@np.errstate(all="ignore")
def why_improper(
    model: ContinuousModel, points: Floats, log_density: LogDensity | None = None
) -> str | None:
    """Say along which variable the integral is infinite, looking out from a few points (D, n).

    It draws no random numbers. A caller that counts or limits the work passes its `log_density`.
    """
    if model.is_normalised:
        return None
    density = partial(forgiving, log_density or model.log_density)
    starts = Summits(points, finite(density(points)), 0.1 * np.abs(points) + 0.1)
    starts = starts.take(np.isfinite(starts.heights))
    size, count = starts.points.shape
    owners, axes, signs = (part.ravel() for part in np.mgrid[:count, :size, -1:2:2])
    if size <= MAX_FOLLOWED_DIMENSION:
        widths = np.minimum(starts.widths, ascend(density, starts, 2).widths)
        starts, kept = starts._replace(widths=widths), np.arange(len(axes))
    else:
        kept = _level_rays(density, starts, owners, axes, signs)
    way = _along_axes(density, starts.take(owners[kept]), axes[kept], signs[kept])
    if not way and count and 2 < size <= MAX_DENSE_DIMENSION:
        peak = shape_at(surface := Surface(density), climb(surface, starts.points[:, 0]))
        # Such ridges are the likelihood's, and a normalised prior ends them.
        way = (
            None if model.has_prior and not model.why_no_evidence else _oblique_ridge(density, peak)
        )
        if not way and size > MAX_FOLLOWED_DIMENSION:
            # A funnel's scale is not level until the others follow it.
            widest = np.full(2, np.linalg.norm(peak.root, axis=1).argmax())
            way = _along_axes(density, starts.take(np.zeros(2, int)), widest, np.array([-1, 1]))
    if not way:
        return None
    name, is_rising = _variable_along(model, way.point, way.axis, way.sign)
    return (
        f"The posterior is improper: as {name} {'grows' if is_rising else 'falls'}, its density "
        f"{way.how}, so its integral is infinite and no mean exists. Give {name} a proper prior."
    )


def _along_axes(density: LogDensity, rays: Summits, axes: Integers, signs: Integers) -> Way | None:
    if not len(axes):
        return None
    if not np.isnan(falls := _follow(density, rays, axes, signs)).all():
        how = _manner(falls[ray := int(np.nanargmin(falls))])
    elif (is_pole := _ends_in_pole(density, rays, axes, signs)).any():
        ray, how = int(is_pole.argmax()), "grows too fast towards the edge of its support"
    else:
        return None
    return Way(rays.points[:, ray], axes[ray], signs[ray], how)


def _manner(fall: float) -> str:
    return "keeps rising" if fall < -0.01 else "stays level" if fall < 0.01 else "falls too slowly"


def _oblique_ridge(density: LogDensity, peak: MixtureComponent) -> Way | None:
    """Find a level way that no one axis follows, and name it by the axis that moves most.

    Collinear predictors leave the peak's longest axis level. Separable classes leave the ray from
    the origin through the peak level. Either is followed in the peak's own frame.
    """
    widths = 1 / np.linalg.norm(np.linalg.pinv(peak.root), axis=0)  # with the others held
    lengths = np.linalg.norm(peak.root / widths[:, None], axis=0)
    top, size = density(peak.centre[:, None])[0], len(widths)
    latest = peak.centre[:, None]  # where the density was last asked for
    for way in (longest := peak.root[:, lengths.argmax()], -longest, peak.centre):
        way = way / np.linalg.norm(way / np.minimum(widths, 1 + np.abs(peak.centre)))
        if not density((peak.centre + SCREENED_DISTANCE * way)[:, None])[0] > top - 1:
            continue
        frame, axis = peak.root.copy(), np.abs(peak.whiten((peak.centre + way)[:, None])).argmax()
        frame[:, axis] = way

        def turned(white: Floats, frame: Floats = frame) -> Floats:
            nonlocal latest
            return density(latest := peak.centre[:, None] + frame @ white)

        start = Summits(np.zeros((size, 1)), np.array([top]), np.ones((size, 1)))
        (fall,) = _follow(turned, start, np.array([axis]), np.ones(1, int), OBLIQUE_STEPS)
        # In a funnel's neck the widths are so small that the whole path may not leave the neck.
        is_far = np.abs(latest).max(initial=0) > MIN_REACH * np.abs(peak.centre).max()
        if is_far and not np.isnan(fall):
            most = int(np.abs(way / widths).argmax())
            return Way(peak.centre, most, int(np.sign(way[most])), _manner(fall))
    return None


def _level_rays(
    density: LogDensity, starts: Summits, owners: Integers, axes: Integers, signs: Integers
) -> Integers:
    """Return the few straight rays that fall least far out, if they fall as slowly as 1 / x."""
    rays = np.arange(min(len(axes), max(MAX_SCREENED_NUMBERS // len(starts.points), 2)))
    heights = []
    for distance in (SAFE_EXPONENT / 2, SAFE_EXPONENT, 1e20, 2e20):
        far = starts.points[:, owners[rays]]
        far[axes[rays], rays] += signs[rays] * distance
        heights.append(density(far))
    near, further, far, furthest = heights
    drops = np.where(np.isfinite(far - furthest), far - furthest, near - further)
    is_level = (drops < np.log(2) + 0.01) & (further > starts.heights[owners[rays]] - MAX_DEPTH)
    is_level &= ~np.isfinite(far) | (far > further - MAX_DEPTH)
    return rays[is_level][np.argsort(np.abs(drops[is_level]))[:MAX_SUSPECTS]]


def _follow(
    density: LogDensity, starts: Summits, axes: Integers, signs: Integers, steps: int | None = None
) -> Floats:
    """Return the power with which the height falls on each path, or NaN if its mass is finite."""
    rays = np.arange(len(axes))
    is_free = np.arange(len(starts.points))[:, None] != axes
    points, widths = starts.points.copy(), starts.widths.copy()
    origins, units = points[axes, rays], signs * widths[axes, rays]
    velocities, is_cut = np.zeros(points.shape), np.zeros(len(rays), bool)
    heights, masses = np.full((2, len(DISTANCES), len(rays)), np.nan)
    for index, stride in enumerate(np.diff(DISTANCES[:steps], prepend=0)):
        # A ridge goes on as it went, but the drift to a plateau's middle does not.
        tried = np.stack((points[:, rays], points[:, rays] + stride * velocities[:, rays]), axis=1)
        tried[axes[rays], :, np.arange(len(rays))] = (origins + units * DISTANCES[index])[
            rays, None
        ]
        found = density(tried.reshape(len(points), -1)).reshape(2, -1)
        best = finite(found).argmax(axis=0), np.arange(len(rays))
        guess = Summits(tried[:, *best], found[best], widths[:, rays])
        tolerance = 1e-4 * (1 + np.abs(starts.heights[rays] - guess.heights))
        top = ascend(density, guess, SWEEPS, tolerance, is_free[:, rays])
        rounding = MIN_RELATIVE_STEP * (np.abs(top.points) + starts.widths[:, rays])
        is_thin = is_free[:, rays] & (top.widths < 1e3 * rounding)
        is_cut[rays] = ~(top.heights < np.inf) | is_thin.any(axis=0)
        velocities[:, rays] = (top.points - points[:, rays]) / stride
        points[:, rays], widths[:, rays] = top.points, top.widths
        is_alive = ~is_cut[rays] & (top.heights > starts.heights[rays] - MAX_DEPTH)
        if not len(rays := rays[is_alive]):
            break
        heights[index, rays] = top.heights[is_alive]
        volumes = (np.log(widths[:, rays]) * is_free[:, rays]).sum(axis=0)
        masses[index, rays] = heights[index, rays] + volumes + np.log(DISTANCES[index])
    falls = np.full(len(axes), np.nan)
    for ray in (*rays, *np.flatnonzero(is_cut)):
        if (end := np.isfinite(masses[:, ray]).sum()) < 4:
            continue
        last = end - 1 - np.array([2, 1, 0]) * (1 if is_cut[ray] else 4)
        spans = np.diff(np.log(DISTANCES[last]))
        earlier, slope = np.diff(masses[last, ray]) / spans
        if is_cut[ray]:
            # Overflow or rounding hides the rest, so the fall must not be gathering pace,
            # and the support must not end just beyond.
            beyond = points[:, ray].copy()
            beyond[axes[ray]] = np.sign(units[ray]) * max(abs(beyond[axes[ray]]), SAFE_EXPONENT)
            is_steady = slope > min(earlier, 1) - SLOPE_TOLERANCE
            # Many coordinates lag behind the ridge, and their catching up looks like a rise.
            is_steady &= len(points) <= MAX_FOLLOWED_DIMENSION or slope > earlier / 2 - 1
            if not is_steady or density(beyond[:, None])[0] == -np.inf:
                continue
        if min(earlier, slope) > -10 * SLOPE_TOLERANCE:
            falls[ray] = -np.diff(heights[last, ray])[1] / spans[1]
    return falls


def _ends_in_pole(density: LogDensity, starts: Summits, axes: Integers, signs: Integers) -> Flags:
    """Mark the rays that meet an edge as 1 / x meets 0, which is a plateau on the scale of ln x."""
    is_pole, rays = np.zeros(len(axes), bool), np.arange(len(axes))
    # Beside the start, which may lie on the very axis of a funnel.
    origins = starts.points + 0.3 * starts.widths * (np.arange(len(starts.points))[:, None] != axes)

    def heights(places: Floats) -> Floats:
        points = origins[:, rays]
        points[axes[rays], np.arange(len(rays))] = places
        return finite(density(points))

    inside = origins[axes, rays]
    outside = inside + signs * 2 * (np.abs(inside) + 10 * starts.widths[axes, rays])
    is_bounded = (heights(outside) == -np.inf) & (heights(inside) > -np.inf)
    rays, inside, outside = rays[is_bounded], inside[is_bounded], outside[is_bounded]
    if not len(rays):
        return is_pole
    lengths = outside - inside
    for _ in range(np.finfo(float).nmant):
        is_inside = heights(middle := (inside + outside) / 2) > -np.inf
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    found = [heights(outside - lengths * 10.0**-power) for power in (7, 9, 11)]
    powers, nearer = np.diff(found, axis=0) / np.log(100)
    is_pole[rays] = (nearer > 1 - SLOPE_TOLERANCE / 2) & (np.abs(nearer - powers) < 0.01)
    return is_pole


def _variable_along(
    model: ContinuousModel, point: Floats, axis: int, sign: int
) -> tuple[str, bool]:
    """Return the first variable that a coordinate moves, and whether it rises on that way."""
    pair = point[:, None].repeat(2, axis=1)
    pair[axis, 1] += sign * (1 + abs(point[axis]))
    changes = np.nan_to_num(np.diff(model.constrain(pair))[:, 0])
    row = int((changes != 0).argmax()) if changes.any() else axis
    return model.variables[row], (changes[row] or sign) > 0
