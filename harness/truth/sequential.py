"""The truth for a state-space model: an exact filter or smoother, or a fine grid."""

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Truth
from harness.methods.continuous.base import quietly
from harness.methods.sequential.forward_algorithm import (
    DiscreteLaws,
    ForwardAlgorithm,
    ForwardBackward,
)
from harness.methods.sequential.grid_filter import GridFilter, GridSmoother
from harness.methods.sequential.grid_laws import GridLaws
from harness.methods.sequential.kalman_filter import KalmanFilter, KalmanSmoother, NormalLaws
from harness.methods.sequential.recursion import FilteredLaws, Recursion
from harness.problems.continuous.expectations import Expectations
from harness.problems.sequential.linear import LinearGaussian
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import MARGINALS, SMOOTHING, Task
from harness.running.budget import Budget
from harness.truth.finding import Finding, LimitedCall, TruthsDisagree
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
# statsmodels finds a smoothed variance by subtracting from the predicted one, which leaves too few
# digits where it falls by this much. And it skips a reading whose variance is near zero.
MAX_VARIANCE_FALL, MIN_SENSOR_VARIANCE = 1e4, 1e-9
MAX_GAP = 1e-4  # in deviations, between two exact smoothers
ROUTES: dict[Task, dict[str, type[Recursion]]] = {
    MARGINALS: {
        "Kalman filter": KalmanFilter,
        "the forward algorithm": ForwardAlgorithm,
        "a fine grid": GridFilter,
    },
    SMOOTHING: {
        "Kalman smoother": KalmanSmoother,
        "the forward-backward algorithm": ForwardBackward,
        "a fine grid": GridSmoother,
    },
}


def solve(problem: SequentialProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    return within_limits(_find, problem, seconds, memory, call)


@quietly
def _find(problem: SequentialProblem, seconds: float) -> Truth:
    model, steps, routes = problem.model, range(problem.model.steps), ROUTES[problem.task]
    if not (origin := next((key for key in routes if not routes[key]().declines(problem)), None)):
        raise NoAnswer(f"a grid {GridFilter().declines(problem)}")
    work, route = routes[origin]().recurse(model, Budget(seconds=seconds)), routes[origin].name
    *_, laws = (found for found in work if isinstance(found, FilteredLaws))
    precision = laws.error + CDF_PRECISION if laws.error else 1e-9
    if problem.task == SMOOTHING and isinstance(model, LinearGaussian):
        assert isinstance(laws, NormalLaws)
        if theirs := _by_statsmodels(model):
            precision = max(precision, _gap(model, laws, theirs))
            laws, origin, route = theirs, f"statsmodels, confirmed by {route}", ""

    def expect(expectations: Expectations) -> Expected:
        found = [expected_over(expectations, laws.rules(step)) for step in steps]
        means, variances, precisions = zip(*found, strict=True)
        return Expected(np.ravel(means, "F"), np.ravel(variances, "F"), max(precisions))

    return Solution(
        origin=origin,
        route=route,
        marginals=_marginals(laws, steps),
        expect=expect,
        log_evidence=laws.log_evidence,
        precision=precision,
        curve_points=0,
    ).truth(problem.summaries, problem.expectations)


def _by_statsmodels(model: LinearGaussian) -> NormalLaws | None:
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother as Smoother

    size = len(model.sensor)
    smoother = Smoother(
        1,
        size,
        design=model.sensor[None],
        obs_cov=[[model.sensor_variance]],
        transition=model.motion,
        selection=np.eye(size),
        state_cov=model.motion_root @ model.motion_root.T,
        tolerance=0,  # or it stops updating the covariances once they change little
    )
    smoother.bind(model.observations.reshape(-1, 1).copy())
    smoother.initialize_known(model.first_mean, model.first_root @ model.first_root.T)
    found = smoother.smooth()
    laws = NormalLaws(found.smoothed_state.T, found.smoothed_state_cov.T, float(found.llf))
    predicted = np.diagonal(found.predicted_state_cov)[:-1].ravel("F")
    has_digits = (predicted < MAX_VARIANCE_FALL * laws.moments[1]).all()
    return laws if has_digits and model.sensor_variance > MIN_SENSOR_VARIANCE else None


def _gap(model: LinearGaussian, ours: NormalLaws, theirs: NormalLaws) -> float:
    (means, variances), (their_means, their_variances) = ours.moments, theirs.moments
    # A mean cannot be told apart more finely than it is rounded.
    units = np.maximum(np.sqrt(their_variances), 1e-8 * np.abs(means))
    gaps = np.append((means - their_means) / units, variances / their_variances - 1)
    if not (gap := float(np.abs(gaps).max())) < MAX_GAP:
        raise TruthsDisagree(
            f"{model.name}: statsmodels and kalman-smoother differ by {gap:.2g} deviations, so "
            "there is no truth to score against. Check the model's scales."
        )
    return gap


def _marginals(laws: FilteredLaws, steps: range) -> Marginals:
    if isinstance(laws, NormalLaws):
        return Normals(*laws.moments)
    if isinstance(laws, DiscreteLaws):
        rules = [(np.arange(float(len(shares))), shares) for shares in laws.shares]
        return Nodes(rules, is_discrete=True)
    assert isinstance(laws, GridLaws)
    return Nodes(laws.refined(step, CDF_POINTS) for step in steps)
