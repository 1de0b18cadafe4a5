"""A fit may have gone where the search for the truth did not, and is then not to blame."""

from typing import Any

import numpy as np

from harness.checking.fits.density import heights
from harness.checking.fits.marginal import LEVELS, true_marginals
from harness.errors import InputError
from harness.estimate import Truth
from harness.methods.continuous.quadrature.scan import MAX_SCANNED_DIMENSION
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.stored_fit import Matched
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.challenge import can_be_challenged, lacking, redone
from harness.truth.finder import DEFAULT_MEMORY
from harness.truth.finding import Finding, LimitedCall
from harness.truth.real.peaks import MAX_DRAWS

PATH_POINTS = 33
VALLEY = 3.0  # in nats below both ends: the sign of a second mode
NEGLIGIBLE = 10.0  # in nats, beyond one for each dimension, which a wider mode could make up


def challenged(
    problem: ContinuousProblem, truth: Truth, fit: Matched, seconds: float, call: LimitedCall
) -> Finding:
    """Return the same truth, one that was redone with the fit's help, or none."""
    model, marginals = problem.model, true_marginals(problem, truth)
    centre = np.array([[marginal.quantile(0.5)] for marginal in marginals])
    values = np.where(fit.present[:, None], fit.spread_out(MAX_DRAWS), centre)
    limits: dict[str, Any] = {"seconds": seconds, "memory": DEFAULT_MEMORY}
    if can_be_challenged(problem, truth):
        try:
            places = call(lacking, problem, truth, values, **limits)
            if places.size:
                return call(redone, problem, truth, places, seconds, "the fit", **limits)
        except InputError:  # a wrong fit may go anywhere
            pass
        except (LimitExceeded, WorkerDied) as error:
            return Finding(None, f"the search for mass where the fit went {error}")
    is_searched = truth.log_mass is not None or truth.origin.startswith("reference")
    if not is_searched or model.dimension <= MAX_SCANNED_DIMENSION:
        return Finding(truth)
    # In many dimensions the mass around a peak cannot be weighed, but a second mode can be seen.
    for median in np.where(fit.present[:, None], np.median(fit.values, axis=2), centre).T:
        ends = np.array([marginal.quantile(LEVELS[[0, -1]]) for marginal in marginals])
        if not (outside := np.flatnonzero((median < ends[:, 0]) | (median > ends[:, 1]))).size:
            continue
        with problem.scope:
            path = heights(model, np.linspace(centre[:, 0], median, PATH_POINTS).T)
        is_high = path[-1] > path[0] - model.dimension - NEGLIGIBLE
        if is_high and path.min() < min(path[0], path[-1]) - VALLEY:
            place = f"{model.variables[outside[0]]} = {median[outside[0]]:.4g}"
            return Finding(
                None,
                f"it was withdrawn after the fit reached another mode, near {place}, that is "
                f"missing from what was found by {truth.origin.partition(':')[0]}",
            )
    return Finding(truth)
