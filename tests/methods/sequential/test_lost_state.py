"""Black-box series on which a particle filter is wrong, and ones on which it only looks at risk."""

import numpy as np
import pytest

from harness.diagnostics.codes import Code
from harness.problems.load import load_problem
from tests.methods.sequential.test_recursions import normal, student, walk
from tests.real_support import from_catalog, restated, run

CALM = [0.0, 0.2, -0.1, 0.1]
SLOW = {
    "first_state": lambda rng, count: rng.normal(0, 0.3, count),
    "observation_log_density": lambda seen, x, step: normal(seen, x, 1),
}
LOST = {
    "a jump": walk(CALM + [8.0] * 12),
    "a jump so large that the weights stay even": walk(CALM + [100.0] * 150),
    "a jump near the end": walk(CALM * 10 + [5.0] * 6),
    "a lag": walk(CALM + [3.0] * 25, 0.05, **SLOW),
    "a jump in one of three components": walk(
        [(0, 0, 0)] * 4 + [(0, -8, 0)] * 12,
        first_state=lambda rng, count: rng.normal(0, 0.5, (count, 3)),
        observation_log_density=lambda seen, x, step: student(seen, x, 0.5).sum(axis=1),
    ),
    "a rare switch": walk(
        [0] * 8 + [3] * 4,
        first_state=lambda rng, count: rng.integers(2, size=count),
        transition=lambda rng, x, step: x ^ (rng.random(len(x)) < 1e-7),
        observation_log_density=lambda seen, x, step: normal(seen, np.array([0, 3])[x], 1),
    ),
    "an outlier that may be a jump": walk(
        [*CALM, 12.0], transition=lambda rng, x, step: x + 0.3 * rng.standard_t(4, len(x))
    ),
}


@pytest.mark.parametrize("case", LOST)
def test_a_filter_that_lost_the_state_says_so(case):
    problem = load_problem(LOST[case])
    for seed, particles in enumerate((1000, 1000, 1000, 20_000)):
        estimate = run("particle-filter", problem, particles, seed)
        assert estimate.has_doubt(Code.LOST_STATE) or estimate.has_doubt(Code.LOW_ESS)
    assert run("particle-filter", problem, 5000).has_doubt(Code.LOST_STATE)


def test_so_does_one_that_never_resamples():
    problem = load_problem(LOST["a jump"])
    assert run("sequential-importance", problem, 5000).has_doubt(Code.LOST_STATE)


@pytest.mark.parametrize(
    "parameters",
    [{"steps": 500}, {"degrees_of_freedom": 2}, {"degrees_of_freedom": 4, "outlier": 30}],
)
def test_a_filter_that_copes_is_trusted_and_within_six_errors(parameters):
    problem, truth = from_catalog("local-level", **parameters)
    for seed in range(5):
        estimate = restated(run("particle-filter", problem, 4000, seed), truth)
        assert estimate.reliable, estimate.doubts
        assert (np.abs(estimate.values - truth.values) < 6 * estimate.standard_errors).all()
