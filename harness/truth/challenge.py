"""Letting trials challenge a truth that rests on a search for mass.

A trial only says where to look. The density there decides, so a wrong method overturns nothing.
"""

from dataclasses import replace

from harness.errors import NoAnswer
from harness.estimate import Floats, Truth
from harness.kernels.compiler import untimed
from harness.methods.continuous.base import quietly
from harness.methods.continuous.coordinate_ascent import finite, forgiving
from harness.methods.continuous.laplace.modes import original_scale
from harness.methods.continuous.quadrature.scan import MAX_SCANNED_DIMENSION
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.problem import Problem
from harness.truth.continuous import find
from harness.truth.finding import Finding
from harness.truth.real.modes import SCANNED
from harness.truth.real.peaks import MAX_DIMENSION, as_points, missed_peaks, refuse_missed


def can_be_challenged(problem: Problem, truth: Truth) -> bool:
    if not isinstance(problem, ContinuousProblem) or problem.model.dimension > MAX_DIMENSION:
        return False
    return truth.log_mass is not None or truth.origin.startswith(SCANNED)


@quietly
def lacking(problem: ContinuousProblem, truth: Truth, values: Floats) -> Floats:
    """Return the places (V, m), at or near these, where the density contradicts the truth."""
    model = problem.model
    with problem.scope:
        with untimed():
            model.prepare("log_density", "constrain")
        points = as_points(model, values)
        if points.size and truth.map_log_value is not None:
            heights = finite(forgiving(original_scale(model).function, points))
            is_higher = heights == max(heights.max(), truth.map_log_value + truth.precision)
            points = points[:, is_higher][:, :1]
        elif points.size:
            points = missed_peaks(model, truth, points)
        return model.constrain(points) if points.size else values[:, :0]


@quietly
def redone(
    problem: ContinuousProblem, truth: Truth, values: Floats, seconds: float, who: str = "a trial"
) -> Finding:
    """Seek the truth again, starting also from the places (V, m) that it lacked."""
    model = problem.model
    with problem.scope:
        starts = model.unconstrain(values)
        cause = f"after {who} reached {model.name_point(starts[:, 0])}"
        try:
            # Beyond a plane, no route can weigh one mode against another.
            if model.dimension > MAX_SCANNED_DIMENSION:
                refuse_missed(model, truth, starts)
            truth = find(problem, seconds, starts)
            refuse_missed(model, truth, starts)
        except NoAnswer as reason:
            return Finding(None, f"it was withdrawn {cause}: {reason}")
    return Finding(replace(truth, origin=f"{truth.origin}, redone {cause}"))
