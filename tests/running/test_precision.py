import numpy as np
import pytest

import harness
from harness.errors import InputError

WET = {"Sprinkler": "true", "WetGrass": "true"}
RAIN = 0.0891 / 0.2781


def widest(answer):
    estimate = answer.estimate
    return np.abs(estimate.intervals - estimate.values).max()


@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs", "rejection"])
def test_a_finer_precision_is_met_with_more_samples(method):
    coarse, fine = (
        harness.query("sprinkler", WET, method=method, precision=p) for p in (0.01, 0.001)
    )
    assert coarse.reliable
    assert fine.reliable
    assert widest(coarse) <= 0.01
    assert 0.0003 < widest(fine) <= 0.001
    assert fine.samples > 10 * coarse.samples


@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs"])
def test_stopping_keeps_the_coverage(method):
    held = 0
    for seed in range(300):
        question = {"variables": "Rain", "precision": 0.01, "seed": seed, "check": False}
        answer = harness.query("sprinkler", WET, method=method, **question)
        rain = answer.problem.quantities.state.index("true", answer.problem.first_state[1])
        low, high = answer.estimate.intervals[:, rain]
        held += low <= RAIN <= high
    assert 0.92 <= held / 300 <= 0.99


@pytest.mark.parametrize("budget", [{"samples": 50_000}, {"samples": 500}, {"seconds": 0.1}])
def test_it_says_so_when_the_budget_ends_first(budget):
    answer = harness.query("sprinkler", WET, method="rejection", precision=1e-6, **budget)
    assert not answer.reliable
    assert "precision of 1e-06 was not reached" in " ".join(answer.warnings)
    assert answer.samples == budget.get("samples", answer.samples)
    assert answer.seconds < 1.3 * budget.get("seconds", np.inf)


def test_an_exact_answer_meets_any_precision():
    assert harness.query("sprinkler", WET, precision=1e-9).exact


def test_a_mean_is_held_in_its_own_units():
    from scipy import stats

    answer = harness.query(stats.norm(0, 100), method="inverse-cdf", precision=0.5)
    assert 0.1 < 1.96 * max(answer.standard_errors.values()) <= 0.5


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"method": "mean-field", "precision": 0.01}, "error bars"),
        ({"task": "map", "precision": 0.01}, "not for map"),
        ({"precision": 0}, "precision"),
    ],
)
def test_a_precision_that_has_no_meaning_is_refused(question, words):
    with pytest.raises(InputError, match=words):
        harness.query("sprinkler", WET, **question)
