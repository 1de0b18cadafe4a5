"""The truth for a continuous problem: a closed form, else quadrature, else a checked reference."""

from dataclasses import replace

import numpy as np

from harness.errors import Improper, NoAnswer
from harness.estimate import Floats, Truth
from harness.kernels.compiler import untimed, working_seconds
from harness.methods.continuous.base import ContinuousMethod, quietly
from harness.methods.continuous.quadrature.method import refuse_improper
from harness.methods.continuous.quadrature.scan import MAX_SCANNED_DIMENSION
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.regression import Regression
from harness.problems.tasks import MAP
from harness.truth.finding import Finding, LimitedCall
from harness.truth.real.closed_forms import closed_form
from harness.truth.real.marginals import Solution
from harness.truth.real.modes import true_mode
from harness.truth.real.peaks import (
    MAX_DIMENSION,
    MissedMass,
    find_peaks,
    refuse_missed,
    tempered_points,
)
from harness.truth.real.quadrature import by_gauss_hermite, by_quadrature
from harness.truth.real.reference import by_reference
from harness.truth.real.search import within_limits

SCAN_SHARE, QUADRATURE_SHARE = 0.1, 0.3  # of the time allowed, so that a reference can still follow


def solve(problem: ContinuousProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    return within_limits(_find_in_either_form, problem, seconds, memory, call)


def _find_in_either_form(problem: ContinuousProblem, seconds: float) -> Truth:
    """No sampler may enter the neck of a centred model's funnel, but its other form has none."""
    started = working_seconds()
    try:
        return find(problem, seconds)
    except MissedMass:  # which a second search might overlook
        raise
    except NoAnswer as failure:
        left = seconds - (working_seconds() - started)
        if not isinstance(problem.model, PymcModel) or problem.task == MAP or left <= 0:
            raise
        with untimed():
            from harness.problems.continuous.pymc_noncentred import noncentred

            if not (model := noncentred(problem.model)):
                raise
        try:
            truth = find(replace(problem, model=model), left)
        except NoAnswer as second:
            raise NoAnswer(f"{str(failure).rstrip('.')}. In non-centred form, {second}") from None
    return replace(truth, origin=f"{truth.origin}, in non-centred form")


@quietly
def find(problem: ContinuousProblem, seconds: float, starts: Floats | None = None) -> Truth:
    """Raises NoAnswer. A search for mass also looks around any `starts` (D, n)."""
    model = problem.model
    with untimed():
        model.prepare(*ContinuousMethod.functions)
        if problem.task == MAP:
            model.prepare("log_jacobian")
    if problem.task == MAP:
        return true_mode(model, SCAN_SHARE * seconds, starts)
    started, peaks = working_seconds(), None
    try:
        if not (solution := closed_form(model)) and not model.has_density:
            solution = by_reference(problem, seconds)
        solution = solution or by_quadrature(problem, QUADRATURE_SHARE * seconds, starts)
        # A regression's log density is concave, so it has nothing to hide.
        if not (solution or isinstance(model, Regression)) and model.dimension <= MAX_DIMENSION:
            summits = find_peaks(model, model.log_density, SCAN_SHARE * seconds, starts)
            refuse_improper(model, model.log_density, summits)
            peaks = np.hstack((summits.points, tempered_points(problem, SCAN_SHARE * seconds)))
            if model.dimension > MAX_SCANNED_DIMENSION:
                solution = by_gauss_hermite(model, summits.points, QUADRATURE_SHARE * seconds)
        solution = solution or _after_quadrature(problem, seconds - (working_seconds() - started))
    except Improper as reason:
        raise NoAnswer(f"t{str(reason)[1:].rstrip('.')}") from None
    if model.why_no_evidence:
        solution = replace(solution, log_evidence=None)
    truth = solution.truth(problem.summaries, problem.expectations)
    if peaks is not None:
        refuse_missed(model, truth, peaks)
    return truth


def _after_quadrature(problem: ContinuousProblem, seconds: float) -> Solution:
    try:
        return by_reference(problem, seconds)
    except NoAnswer as failure:
        if problem.model.dimension > MAX_SCANNED_DIMENSION or "quadrature" in str(failure):
            raise
        tried = "Quadrature was tried first, and did not converge; more time may let it"
        raise NoAnswer(f"{str(failure).rstrip('.')}. {tried}") from None
