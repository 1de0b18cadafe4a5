import numpy as np
import pytest

from harness.checking.comparison import Standing, gap_between
from harness.estimate import Estimate
from harness.problems.load import load_problem

COINS = load_problem("ising", parameters={"size": 5, "coupling": 0, "field": 0}).quantities
FAIR = np.full(len(COINS), 0.5)
EXACT = Estimate(values=FAIR, log_evidence=1.0, exact=True)


def pooled(rng, groups, bias=0.0, deviation=0.004):
    """An honest answer: the mean of a few groups, and Student's error bars."""
    means = rng.normal(0.5, deviation * np.sqrt(groups), (groups, len(COINS)))
    means[:, 0] += bias
    errors = means.std(0, ddof=1) / np.sqrt(groups)
    return Estimate(values=means.mean(0), standard_errors=errors, degrees_of_freedom=groups - 1)


@pytest.mark.parametrize(("groups", "other_groups"), [(32, None), (100, None), (32, 16)])
def test_a_right_answer_is_contradicted_once_in_a_thousand_at_most(groups, other_groups):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(2000):
        other = pooled(rng, other_groups) if other_groups else EXACT
        alarms += bool(gap_between(pooled(rng, groups), other, COINS).contradiction)
    assert alarms <= 6  # which a rate of 0.001 passes in 995 studies of 1,000


@pytest.mark.parametrize("groups", [4, 32])
def test_no_gap_of_six_errors_and_twice_the_tolerance_is_excused(groups):
    rng = np.random.default_rng(1)
    answers = [pooled(rng, groups, bias=0.03) for _ in range(300)]
    wrong = [a for a in answers if a.values[0] - 0.5 > max(0.02, 6.0 * a.standard_errors[0])]
    assert len(wrong) > 100
    assert all(gap_between(answer, EXACT, COINS).contradiction for answer in wrong)


@pytest.mark.parametrize(("bias", "is_off"), [(0.009, False), (0.011, True)])
def test_with_no_error_bars_the_tolerance_decides(bias, is_off):
    values = FAIR + bias * (np.arange(len(COINS)) == 3)
    gap = gap_between(Estimate(values=values, log_evidence=0.0), EXACT, COINS)
    assert gap.size == pytest.approx(bias)
    assert bool(gap.contradiction) == is_off
    assert not is_off or COINS.describe(3) in gap.contradiction


def test_a_claim_to_be_exact_is_held_to_rounding():
    assert gap_between(Estimate(values=FAIR + 1e-4, exact=True), EXACT, COINS).contradiction
    assert not gap_between(Estimate(values=FAIR + 1e-8, exact=True), EXACT, COINS).contradiction


def test_the_log_evidence_counts_with_an_error_bar_or_when_it_is_all_there_is():
    with_bar = Estimate(values=FAIR, log_evidence=1.05, log_evidence_standard_error=0.001)
    for answer in (with_bar, Estimate(log_evidence=1.5)):
        assert "log evidence" in gap_between(answer, EXACT, COINS).contradiction
    assert gap_between(Estimate(log_evidence=1.05), EXACT, COINS).size == pytest.approx(0.05)
    assert gap_between(Estimate(upper_bound=2.0), EXACT, COINS) is None


def test_a_noisy_route_contradicts_only_beyond_its_own_noise():
    answer, errors = Estimate(values=FAIR), np.full(len(COINS), 0.02)
    unsettled = gap_between(answer, Estimate(values=FAIR + 0.06, standard_errors=errors), COINS)
    assert unsettled.standing is Standing.SUSPECT
    far = Estimate(values=FAIR + 0.15, standard_errors=errors)
    assert gap_between(answer, far, COINS).contradiction
