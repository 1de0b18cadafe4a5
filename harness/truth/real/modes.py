"""The true mode, for the models on which a climb or a dense scan finds it."""

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Floats, Truth
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.coordinate_ascent import Summits
from harness.methods.continuous.laplace.mixture import MixtureFit
from harness.methods.continuous.laplace.modes import (
    Surface,
    climb,
    has_pole_at,
    original_scale,
    shape_at,
)
from harness.methods.continuous.quadrature.scan import MAX_SCANNED_DIMENSION
from harness.problems.continuous.gaussians import Gaussian
from harness.problems.continuous.laws import Dirichlet
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.regression import Regression
from harness.truth.real.closed_forms import closed_form
from harness.truth.real.peaks import find_peaks

FINISHED_CLIMBS = 3  # by gradients, which takes milliseconds each
SCANNED = "the highest peak of a dense scan"


def true_mode(model: ContinuousModel, seconds: float, starts: Floats | None = None) -> Truth:
    surface = original_scale(model)
    if isinstance(model, Gaussian | Dirichlet):
        solution = closed_form(model)
        assert solution
        means, variances, _ = solution.marginals.moments.T
        if isinstance(model, Dirichlet):
            means = (model.concentration - 1) / (model.concentration - 1).sum()
        point = model.unconstrain(means[:, None])[:, 0]
        return _truth(model, "closed form", point, np.sqrt(variances), 1e-9)
    if isinstance(model, Regression):
        origin, point = (
            "the maximum of a concave log density",
            climb(surface, np.zeros(model.dimension)),
        )
    elif model.dimension <= MAX_SCANNED_DIMENSION:
        peaks = find_peaks(model, surface.function, seconds, starts)
        origin, point = SCANNED, _highest_point(surface, peaks)
        if has_pole_at(model, point):
            raise NoAnswer("the density grows without bound at the edge of its support")
    else:
        raise NoAnswer("no search proves a mode of this model to be the highest")
    # The density of the points has a width even where the mode lies on an edge.
    density = Surface(model.log_density, model.gradient)
    fit = MixtureFit((shape_at(density, climb(density, point)),), np.inf)
    around, _ = fit.draw(LaneNoise(np.random.SeedSequence(0)), 4000)
    return _truth(model, origin, point, model.constrain(around).std(axis=1), 1e-5)


def _highest_point(surface: Surface, summits: Summits) -> Floats:
    """Finish the climbs from the highest peaks, which may have stopped on a slanting ridge."""
    points, _, widths = summits.take(np.argsort(-summits.heights)[:FINISHED_CLIMBS])
    tops = [
        climb(surface, point, width[:, None])
        for point, width in zip(points.T, widths.T, strict=True)
    ]
    return max(tops, key=surface.height)


def _truth(
    model: ContinuousModel, origin: str, point: Floats, deviations: Floats, precision: float
) -> Truth:
    return Truth(
        origin=origin,
        values=model.constrain(point[:, None])[:, 0],
        scales=np.where(deviations > 0, deviations, 1.0),
        precision=precision,
        map_log_value=original_scale(model).height(point),
    )
