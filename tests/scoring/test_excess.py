import numpy as np
import pytest
from numpy.random import SeedSequence
from scipy import stats

from harness.methods.discrete.exact import Exact
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.scoring.excess import below_zero_test, excess_of
from harness.truth.simulation.stationary import smoothed_outcomes
from tests.simulated import simulated_cases


def test_intervals_hold_a_skewed_mean_where_students_do_not():
    samples = np.random.default_rng(0).lognormal(0, 1.2, (2000, 40)) - np.exp(1.2**2 / 2)
    found = [excess_of(sample) for sample in samples]
    assert np.mean([abs(e.mean) < 2.02 * e.standard_error for e in found]) < 0.9
    assert 0.91 < np.mean([e.low < 0 < e.high for e in found]) < 0.98
    assert [below_zero_test(s) < 0.025 for s in samples] == [e.high < 0 for e in found]


def test_with_no_skew_the_interval_is_students():
    sample = np.array([-3.0, -1, 1, 3]) + 5
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert excess_of(sample)[2:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("evidence", [{"dysp": "yes"}, {"dysp": "yes", "smoke": [0.8, 0.1]}])
def test_smoothed_outcomes_are_unbiased_though_the_chain_is_trapped(evidence):
    cases = list(simulated_cases(load_problem("asia", evidence=evidence), 0, 1500))
    problems = {case.problem.digest: case.problem for case in cases}
    smoothed = smoothed_outcomes(cases, 10, SeedSequence(0))
    for digest, problem in problems.items():
        own = smoothed[[case.problem.digest == digest for case in cases]]
        true = drive(Exact(), problem, Budget(samples=1), SeedSequence(0)).values
        assert (np.abs(own.mean(0) - true) < 4 * np.sqrt(true * (1 - true) / len(own))).all()
        assert own.var(0).sum() < 0.9 * (true * (1 - true)).sum()
