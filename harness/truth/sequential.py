"""The truth for a state-space model: Kalman's filter, the forward algorithm, or a fine grid."""

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Truth
from harness.methods.continuous.base import quietly
from harness.methods.sequential.forward_algorithm import DiscreteLaws, ForwardAlgorithm
from harness.methods.sequential.grid_filter import GridFilter
from harness.methods.sequential.grid_laws import GridLaws
from harness.methods.sequential.kalman_filter import KalmanFilter, NormalLaws
from harness.methods.sequential.recursion import FilteredLaws
from harness.problems.continuous.expectations import Expectations
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.truth.finding import Finding, LimitedCall
from harness.truth.real.marginals import (
    Expected,
    Marginals,
    Nodes,
    Normals,
    Solution,
    expected_over,
)
from harness.truth.real.search import within_limits

# A grid's CDF is interpolated linearly between this many points, which errs by up to this.
CDF_POINTS, CDF_PRECISION = 1000, 5e-5


def solve(problem: SequentialProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    return within_limits(_find, problem, seconds, memory, call)


@quietly
def _find(problem: SequentialProblem, seconds: float) -> Truth:
    methods, steps = (KalmanFilter(), ForwardAlgorithm(), GridFilter()), range(problem.model.steps)
    if not (method := next((each for each in methods if not each.declines(problem)), None)):
        raise NoAnswer(f"a grid {methods[-1].declines(problem)}")
    work = method.recurse(problem.model, Budget(seconds=seconds))
    *_, laws = (found for found in work if isinstance(found, FilteredLaws))

    def expect(expectations: Expectations) -> Expected:
        found = [expected_over(expectations, laws.rules(step)) for step in steps]
        means, variances, precisions = zip(*found, strict=True)
        return Expected(np.ravel(means, "F"), np.ravel(variances, "F"), max(precisions))

    origin, marginals = _marginals(laws, steps)
    return Solution(
        origin=origin,
        route=method.name,
        marginals=marginals,
        expect=expect,
        log_evidence=laws.log_evidence,
        precision=laws.error + CDF_PRECISION if laws.error else 1e-9,
        curve_points=0,
    ).truth(problem.summaries, problem.expectations)


def _marginals(laws: FilteredLaws, steps: range) -> tuple[str, Marginals]:
    if isinstance(laws, NormalLaws):
        return "Kalman filter", Normals(*laws.moments)
    if isinstance(laws, DiscreteLaws):
        rules = [(np.arange(float(len(shares))), shares) for shares in laws.shares]
        return "the forward algorithm", Nodes(rules, is_discrete=True)
    assert isinstance(laws, GridLaws)
    return "a fine grid", Nodes(laws.refined(step, CDF_POINTS) for step in steps)
