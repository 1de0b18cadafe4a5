"""Climbing from many points at once, an axis at a time, with no gradient and no known scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.estimate import Flags, Floats

type LogDensity = Callable[[Floats], Floats]

MAX_GROWTH, BLIND_SHRINKAGE = 8.0, 1 / 6  # of a step; unequal, so that the two cannot cycle
MIN_RELATIVE_STEP = 1e-14  # a smaller one is lost to rounding


class Summits(NamedTuple):
    points: Floats  # (D, n)
    heights: Floats  # (n,) log densities
    widths: Floats  # (D, n) along each axis: the deviation, if the density is normal

    def take(self, which: np.ndarray) -> "Summits":
        return Summits(self.points[:, which], self.heights[which], self.widths[:, which])


def forgiving(log_density: LogDensity, points: Floats) -> Floats:
    """Give NaN where users' code raises an error, as it may far from the mass."""
    try:
        return log_density(points)
    except InputError:
        if points.shape[1] == 1:
            return np.full(1, np.nan)
        return np.concatenate([forgiving(log_density, one[:, None]) for one in points.T])


def finite(heights: Floats) -> Floats:
    """Count NaN and +∞ as no density."""
    return np.where(heights < np.inf, heights, -np.inf)


def ascend(
    log_density: LogDensity,
    start: Summits,
    sweeps: int,
    tolerance: Floats | float = 0.01,
    is_free: Flags | None = None,
) -> Summits:
    """Try a step each way and the top of the parabola through them, until nothing is gained.

    Only the coordinates that are free (D, n) move.
    """
    points, heights, widths = (part.copy() for part in start)
    is_free = np.ones(points.shape, bool) if is_free is None else is_free
    is_active = np.isfinite(heights)
    for _ in range(sweeps):
        before, old_widths = heights.copy(), widths.copy()
        for axis in range(len(points)):
            if not len(at := np.flatnonzero(is_active & is_free[axis])):
                continue
            here, step = heights[at], widths[axis, at]
            tried = np.tile(points[:, at], 2)
            tried[axis] += np.append(-step, step)
            below, above = finite(log_density(tried)).reshape(2, -1)
            drop = here - (below + above) / 2
            is_concave = np.isfinite(drop) & (drop > 1e-13 * np.abs(here))
            shift = np.where(is_concave, (above - below) / (4 * drop), 4 * np.sign(above - below))
            shift = step * np.where(np.isfinite(drop), shift, np.sign(above - below) / -2)
            shift[~np.isfinite(shift)] = 0
            tried = points[:, at]
            tried[axis] += shift
            options = np.stack((here, below, above, finite(log_density(tried))))
            best = options.argmax(axis=0)
            points[axis, at] += np.choose(best, (0 * step, -step, step, shift))
            heights[at] = options.max(axis=0)
            # At an edge of the support, the side that is inside tells the width.
            drop = np.where(np.isfinite(drop), drop * is_concave, here - np.maximum(below, above))
            factor = np.sqrt(0.5 / np.maximum(drop, 0.5 / MAX_GROWTH**2))
            # Beside a wall that is steeper than a parabola, the drop overstates the curvature.
            is_wall = np.maximum(below, above) > here - drop / 4
            factor = np.where(is_wall | (factor == 0), np.maximum(factor, BLIND_SHRINKAGE), factor)
            widths[axis, at] = np.maximum(
                step * factor, MIN_RELATIVE_STEP * np.abs(points[axis, at]) + 1e-300
            )
        is_resized = (np.abs(np.log(widths / old_widths)) > 0.3).any(axis=0)
        if not (is_active := is_active & ((heights - before > tolerance) | is_resized)).any():
            break
    return Summits(points, heights, widths)
