"""Finding a density's modes from scattered starts, and the normal shape of each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from harness.errors import NoAnswer
from harness.estimate import Flags, Floats
from harness.methods.continuous.coordinate_ascent import finite
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.problems.continuous.model import ContinuousModel, differences

MAX_DENSE_DIMENSION = 400  # beyond it, factorising a Hessian takes longer than the climb
# Starts by default, at most, and the coordinates that they may hold between them.
SCATTERED_POINTS, MAX_STARTS, SCATTERED_NUMBERS = 128, 8192, 2**16
MAX_CLIMBS = 12
MAX_FAILED_CLIMBS = 4  # that find no new mode: a sign that there are no more
MIN_LOG_MASS = -16.0  # beside the heaviest mode's: a ten-millionth moves no answer
# Where a straight path is searched for a valley. The short first step shows a narrow mode's slope.
PATH = np.r_[0, 0.01, np.linspace(0.1, 1, 10)]
MAX_ROUNDS = 8  # a smooth mode takes two or three, and a pole would take any number
EDGE_LOG_JACOBIAN = -15.0  # within about 3e-7 of the edge of the support
NECK_RATIO = 4.0  # a neck's normal shape falls many times faster than the density around it
SCALES = 2.0 ** np.arange(-30, 30)  # tried on an axis whose curvature misleads


class Surface(NamedTuple):
    """A function of points to be maximised. NaN counts as minus infinity."""

    function: Callable[[Floats], Floats]
    gradient: Callable[[Floats], Floats] | None = None

    def heights(self, points: Floats) -> Floats:
        return finite(self.function(points))

    def height(self, point: Floats) -> float:
        return float(self.heights(point[:, None])[0])

    def slopes(self, points: Floats) -> Floats:
        slopes = self.gradient(points) if self.gradient else differences(self.function, points)
        return np.where(np.isfinite(slopes), slopes, 0.0)


def scattered_starts(
    model: ContinuousModel, rng: Generator, most: int = SCATTERED_POINTS
) -> Floats:
    """Return points of positive density, best first."""
    count = int(np.clip(SCATTERED_NUMBERS // model.dimension, 8, most))
    for more in (1, 32):
        points = model.scatter(rng, more * count)
        heights = model.log_density(points)
        if (is_possible := np.isfinite(heights)).any():
            return points[:, is_possible][:, np.argsort(-heights[is_possible])[:count]]
    checked(model, heights, points)
    raise NoAnswer(
        f"{model.name}: the density is zero at all {points.shape[1]} points tried. Check that the "
        "data are possible, or give the model a starting point inside its support."
    )


def climb(surface: Surface, start: Floats, root: Floats | None = None) -> Floats:
    """Return a local maximum: by rounds of L-BFGS, each in coordinates scaled to the curvature.

    `root` scales the first round.
    """
    point = _ascend(surface, start, np.ones((len(start), 1)) if root is None else root)
    for _ in range(MAX_ROUNDS):
        before = surface.height(point)
        if _is_singular(surface, point):
            break
        point = _ascend(surface, point, _curvature_root(surface, point))
        if surface.height(point) - before < 1e-6:
            break
    return point


def _ascend(surface: Surface, origin: Floats, root: Floats) -> Floats:
    from scipy.optimize import minimize

    frame, base = MixtureComponent(origin, root, 0.0), surface.height(origin)

    def loss(white: Floats) -> tuple[float, Floats]:
        point = origin[:, None] + frame.unwhiten(white[:, None])
        drop = base - surface.heights(point)[0]
        if drop == np.inf:  # the line search needs a finite value to step back from
            return 1e3 * (1 + np.abs(white).max()), np.zeros(len(white))
        return drop, -frame.pull(surface.slopes(point))[:, 0]

    options = {"maxfun": min(30 + len(origin), 500), "ftol": 1e-13, "gtol": 1e-7}
    found = minimize(loss, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)
    end = origin + frame.unwhiten(found.x[:, None])[:, 0]
    return end if surface.height(end) >= base else origin


def _is_singular(surface: Surface, point: Floats) -> bool:
    """Tell a mode as narrow as rounding, as at the far end of a funnel. It has no true width."""
    nudge = 1e-12 * np.abs(point) * np.cos(np.arange(len(point)))
    sides = surface.heights(point[:, None] + np.outer(nudge, [1, -1]))
    return bool(surface.height(point) - sides.max() > 0.01)


def _curvature_root(surface: Surface, point: Floats) -> Floats:
    """Return the root of the inverse of the negated Hessian, made positive definite."""
    size, step = len(point), 1e-5 * (1 + np.abs(point))[:, None]
    is_dense = size <= MAX_DENSE_DIMENSION
    # With many variables, random signs stand in for the axes, and give the diagonal alone.
    probes = np.eye(size) if is_dense else np.random.default_rng(0).choice([-1.0, 1], (size, 16))
    offsets = step * probes
    changes = surface.slopes(point[:, None] - offsets) - surface.slopes(point[:, None] + offsets)
    diagonal = np.abs((changes * probes).sum(axis=1) / (probes**2).sum(axis=1) / (2 * step[:, 0]))
    units = np.where(diagonal > 1e-200, diagonal, 1.0) ** -0.5
    if not is_dense:
        return units[:, None]
    scaled = np.nan_to_num(changes / (2 * step.T) * np.outer(units, units)).clip(-1e6, 1e6)
    spectrum, axes = np.linalg.eigh((scaled + scaled.T) / 2)
    return units[:, None] * axes / np.sqrt(np.maximum(np.abs(spectrum), 1e-12))


def _rescaled_normal(surface: Surface, point: Floats, root: Floats) -> MixtureComponent:
    """Rescale each axis on which the density does not fall as a normal's would, as at a kink."""
    top, root = surface.height(point), root.copy()

    def drops(offsets: Floats) -> Floats:
        sides = [surface.heights(point[:, None] + sign * offsets) for sign in (1, -1)]
        return top - np.maximum(*sides)

    if len(point) <= MAX_DENSE_DIMENSION:
        for axis in np.flatnonzero(np.abs(drops(root) - 0.55) > 0.45):
            is_steep = drops(np.outer(root[:, axis], SCALES)) > 1
            root[:, axis] *= SCALES[max(int(is_steep.argmax()) - 1, 0)] if is_steep.any() else 1
    # An axis that is still steep at its shortest belongs to a mode too thin to hold any mass.
    is_thin = _is_singular(surface, point) or (
        len(point) <= MAX_DENSE_DIMENSION and drops(root).max() > 10
    )
    return MixtureComponent(
        point, root, -np.inf if is_thin else top + MixtureComponent(point, root, 0.0).log_volume
    )


def shape_at(surface: Surface, mode: Floats) -> MixtureComponent:
    """Return Laplace's approximation, with its log mass up to a constant that all modes share."""
    return _rescaled_normal(surface, mode, _curvature_root(surface, mode))


def rises_to(surface: Surface, starts: Floats, modes: Floats) -> Flags:
    """Mark the starts from which the straight path to the mode, or to their own, never falls."""
    path = starts[:, None] + PATH[:, None] * (modes.reshape(len(starts), -1) - starts)[:, None]
    heights = surface.heights(path.reshape(len(starts), -1)).reshape(len(PATH), -1)
    return (np.diff(heights, axis=0) > -1e-6).all(axis=0)


def find_modes(
    surface: Surface, starts: Floats, max_climbs: int = MAX_CLIMBS
) -> list[MixtureComponent]:
    """Climb from the best start, then from each that no mode found so far accounts for."""
    modes: list[MixtureComponent] = []
    failed = 0
    for _ in range(max_climbs):
        root = next((mode.root for mode in modes if mode.log_mass > -np.inf), None)
        point, starts = climb(surface, starts[:, 0], root), starts[:, 1:]
        if any(np.abs(mode.whiten(point[:, None])).max() < 0.5 for mode in modes):
            failed += 1
        else:
            modes.append(shape_at(surface, point))
            if modes[-1].log_mass <= max(mode.log_mass for mode in modes) + MIN_LOG_MASS:
                failed += 1
            elif starts.size:
                starts = starts[:, ~rises_to(surface, starts, point)]
        if not starts.size or failed == MAX_FAILED_CLIMBS:
            break
    return modes


def laplace_fit(
    model: ContinuousModel,
    rng: Generator,
    max_climbs: int = MAX_CLIMBS,
    max_starts: int = SCATTERED_POINTS,
) -> MixtureFit:
    surface = Surface(model.log_density, model.gradient)
    starts = scattered_starts(model, rng, max_starts)
    modes = sorted(find_modes(surface, starts, max_climbs), key=lambda mode: -mode.log_mass)
    # In a funnel the climb ends in a neck that holds no mass; the best start is then better.
    if model.dimension <= MAX_DENSE_DIMENSION and not _accounts_for(
        surface, modes[0], starts[:, 0]
    ):
        unclimbed = _rescaled_normal(surface, starts[:, 0], np.eye(model.dimension))
        if unclimbed.log_mass > modes[0].log_mass + 2:
            modes.insert(0, unclimbed)
    if modes[0].log_mass == -np.inf:
        modes = [MixtureComponent(starts[:, 0], np.ones((model.dimension, 1)), 0.0)]
    kept = (mode for mode in modes if mode.log_mass >= modes[0].log_mass + MIN_LOG_MASS)
    # In many dimensions, very heavy tails would spread the radius far more than the target's.
    return MixtureFit(tuple(kept), degrees_of_freedom=4 + model.dimension / 2)


def _accounts_for(surface: Surface, mode: MixtureComponent, point: Floats) -> bool:
    """Tell whether the density falls towards the point about as the mode's normal shape does.

    The mass around such a point is the mode's, and would be overrated from its slope.
    """
    fall = surface.height(mode.centre) - surface.height(point)
    expected = np.square(mode.whiten(point[:, None])).sum() / 2
    return bool(mode.log_mass > -np.inf and expected < NECK_RATIO * fall)


def original_scale(model: ContinuousModel) -> Surface:
    """Return the log density of the values, whose maximum is the mode that users mean."""
    origin = np.zeros((model.dimension, 1))
    if model.constrain(origin) is origin:
        return Surface(model.log_density, model.gradient)
    return Surface(
        lambda points: model.log_density(points) - model.log_jacobian(points),
        lambda points: model.gradient(points) - differences(model.log_jacobian, points),
    )


def has_pole_at(model: ContinuousModel, point: Floats) -> bool:
    """Tell whether a climb ended at the edge of the support, with the density still rising."""
    if model.log_jacobian(point[:, None])[0] > EDGE_LOG_JACOBIAN:
        return False
    surface = original_scale(model)
    is_transformed = np.abs(differences(model.log_jacobian, point[:, None])[:, 0]) > 0.5
    outwards = np.sign(point) * is_transformed * (np.abs(point) > -EDGE_LOG_JACOBIAN / 2)
    inner, here, outer = surface.heights(point[:, None] + np.outer(outwards, [-3, 0, 3]))
    # Further out, a pole is higher still, or else lost to rounding.
    is_rising = inner < here - 0.01 and not -np.inf < outer < here
    return bool(is_rising) or _is_singular(surface, point)
