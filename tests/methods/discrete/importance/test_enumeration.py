import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from harness.errors import ImpossibleEvidence
from harness.problems.load import load_problem
from tests.constraints import pigeons, planted_colouring, planted_formula
from tests.methods.discrete.samplers import assert_within_errors, exact, method
from tests.support import answer, brute_force, small_problems

NARROW = method("stochastic-enumeration", max_table=8)


@given(small_problems())
def test_a_pass_that_drops_nothing_is_exact(problem):
    estimate = answer(method("stochastic-enumeration"), problem, samples=100_000)
    marginals, log_evidence = brute_force(problem)
    assert estimate.exact
    assert_allclose(estimate.values, marginals, atol=1e-12)
    assert estimate.log_evidence == pytest.approx(log_evidence, abs=1e-10)


@pytest.mark.parametrize(
    "problem",
    [
        planted_formula(24, 70),
        planted_colouring(16, 3, 26),
        load_problem("spin-glass", parameters={"size": 6}),
        load_problem("insurance", random_evidence={"leaves": 0.5}),
    ],
)
def test_narrow_passes_are_unbiased_with_honest_errors(problem):
    truth, estimate = exact(problem), answer(NARROW, problem, samples=40_000)
    assert estimate.reliable and not estimate.exact
    assert_within_errors(estimate, truth.values)
    error = estimate.log_evidence_standard_error
    assert abs(estimate.log_evidence - truth.log_evidence) < 4 * error < 0.08
    assert estimate.upper_bound >= truth.log_evidence


def test_a_few_passes_are_doubted():
    assert answer(NARROW, planted_formula(24, 70), samples=10).has_doubt("low-ess")


def test_threads_change_nothing_under_a_budget_of_samples():
    one, two = (answer(NARROW, planted_formula(24, 70), samples=800, threads=n) for n in (1, 2))
    assert np.array_equal(one.values, two.values)


@pytest.mark.parametrize("sampler", [NARROW, method("stochastic-enumeration")])
def test_impossible_evidence_is_refused(sampler):
    with pytest.raises(ImpossibleEvidence):
        answer(sampler, pigeons(6, 5), samples=10_000)
