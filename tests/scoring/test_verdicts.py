from dataclasses import replace

import numpy as np
import pytest

import harness
from harness.estimate import Estimate
from harness.running.method import Guarantee
from harness.running.trial import Status
from harness.scoring.bias import RATE, _radius
from tests.scoring.simulated import NOISES, planted, rates
from tests.scoring.studies import (
    counted,
    only_row,
    quantities_of,
    scored,
    stored_problem,
    stored_row,
)

FAULT = 1.4e-5
ALONE, AMONG = [FAULT, 1 - FAULT], [FAULT, 1 - FAULT, 0.3, 0.7]
BOTH = quantities_of({"fault": ["yes", "no"], "x": "ab"})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def most(rows):
    return RATE + 3 * np.sqrt(RATE / rows)


@pytest.mark.parametrize("replicates", [2, 4, 10])
@pytest.mark.parametrize("noise", NOISES)
def test_a_bias_at_the_tolerance_seldom_gets_either_verdict(rng, noise, replicates):
    # Errors that are claimed to be tiny gain nothing.
    for bias, deviation in ((np.ones(100), 0.1), (np.eye(2)[0], 0.8)):
        found = rates(planted(rng, noise, replicates, bias, deviation), 300, claimed=1e-9)
        assert max(found.values()) <= most(300)


@pytest.mark.parametrize(("true", "size"), [(0, 1), (0.5, 100)])
def test_counts_that_tie_by_luck_make_no_verdict(rng, true, size):
    found = rates(lambda: rng.binomial(100, true + 0.01, (2, size)) / 100, 1500, true, samples=100)
    assert max(found.values()) <= most(1500)


def test_runs_of_stuck_chains_that_tie_by_luck_are_given_their_own_errors(rng):
    found = rates(lambda: rng.binomial(64, 0.5, (2, 1)) / 64, 1000, claimed=1 / 16)
    assert found["disagrees"] <= most(1000)


@pytest.mark.parametrize("replicates", [2, 3, 4])
def test_no_variance_gets_a_bias_into_the_radius_more_often_than_stated(rng, replicates):
    noise = rng.normal(size=(100_000, replicates))
    shares = [
        (np.linalg.norm(1 + deviation * noise, axis=1) <= _radius(replicates)).mean()
        for deviation in np.geomspace(0.3, 3, 12)
    ]
    assert max(shares) == pytest.approx(0.8 * RATE, rel=0.15)


@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize("noise", ["independent", "perfectly correlated"])
def test_four_replicates_decide_a_clear_row(rng, noise, size):
    right = planted(rng, noise, 4, np.zeros(size), 0.1)
    assert rates(right, 20, samples=1000)["agrees"] > 0.99
    for bias in (np.eye(size)[0], np.ones(size)):
        assert rates(planted(rng, noise, 4, 5 * bias, 0.5), 20, samples=10**4)["disagrees"] > 0.9


def test_the_forecast_number_of_replicates_settles_a_row_and_a_quarter_of_it_does_not(rng):
    law = [0.2, 0.3, 0.5]

    def summary(replicates):
        rows = [stored_row(counted(rng, law, 1000, replicates), str(run)) for run in range(30)]
        return scored(stored_problem(rows, law)).summary

    needed = int(summary(4).replicates_needed.median())
    assert (summary(needed).verdict == "agrees").mean() > 0.6
    assert (summary(needed // 4).verdict == "agrees").mean() < 0.3


def test_no_number_settles_missing_answers_or_a_coarse_truth(rng):
    answers = counted(rng, [0.5, 0.5], 10**6, 4)
    missing = only_row([*answers, Status.NO_ANSWER], [0.5, 0.5])
    coarse = only_row(answers, [0.5, 0.5], precision=0.02)
    assert missing.replicates_needed == coarse.replicates_needed == np.inf
    assert "answers are missing" in missing.verdict_note
    assert "truth is no finer" in coarse.verdict_note
    assert np.isnan(only_row(answers, [0.5, 0.5]).replicates_needed)


def answering(shares, samples=10_000):
    errors = np.full(2, 1e-7)
    return [
        Estimate(values=np.array([p, 1 - p]), standard_errors=errors, samples=samples, seconds=1.0)
        for p in shares
    ]


@pytest.mark.parametrize("shares", [[0] * 10, [0] * 19 + [1e-4], [1e-9, 2e-9] * 5])
def test_no_ess_rests_on_a_state_that_was_missed(shares):
    row = only_row(answering(shares), ALONE)
    assert np.isnan([row.ess_true, row.ess_true_per_second, row.ess_claimed]).all()


def test_among_others_a_missed_state_leaves_the_ess_to_them(rng):
    others = counted(rng, AMONG[2:], 10_000, 10)
    answers = [replace(e, values=np.r_[0, 1, e.values], standard_errors=None) for e in others]
    row = only_row(answers, AMONG, quantities=BOTH)
    assert row.ess_true == pytest.approx(only_row(others, AMONG[2:]).ess_true)
    assert (row.relative_error, row.verdict) == (1, "agrees")
    assert "does not speak for states rarer than 0.01" in row.verdict_note


def test_a_stuck_chain_keeps_its_low_ess():
    assert only_row(answering([0] * 4), [0.2, 0.8]).ess_true == pytest.approx(4)


def test_a_rao_blackwellised_sampler_may_beat_its_draws(rng):
    row = only_row(answering(FAULT * rng.normal(1, 0.01, 200)), ALONE)
    assert row.relative_error == pytest.approx(0.01, rel=0.2)
    assert row.ess_true == pytest.approx(1 / FAULT / 0.01**2, rel=0.4)


def test_a_relative_tolerance_must_be_met_too(rng):
    rows = [
        stored_row(answering([0] * 4), "unlucky"),
        stored_row(answering([0] * 4, samples=10**7), "blind"),
        stored_row(answering(FAULT * rng.normal(1, 0.005, 4)), "smooth"),
        stored_row(answering(FAULT * rng.normal(2, 0.005, 4)), "doubled"),
        stored_row([replace(answering([FAULT / 2])[0], exact=True)], "halved", Guarantee.EXACT),
    ]
    plain = scored(stored_problem(rows, ALONE)).summary
    assert list(plain.verdict) == ["agrees"] * 4 + ["exact"]
    strict = scored(stored_problem(rows, ALONE), relative_tolerance=0.1).summary
    assert list(strict.verdict) == ["inconclusive", "disagrees", "agrees"] + ["disagrees"] * 2
    assert strict.verdict_note[2] == ""


def test_a_relative_tolerance_is_read_from_a_config_and_kept_with_the_study(tmp_path):
    config = {
        "replicates": 4,
        "budget": {"samples": 200_000},
        "relative_tolerance": 1e-3,
        "problems": ["asia"],
        "methods": ["rejection"],
    }
    strict = harness.run(config, out=tmp_path).summary
    assert strict.verdict[0] == "inconclusive"
    harness.write_report(tmp_path)
    assert "inconclusive" in (tmp_path / "summary.csv").read_text()
    plain = harness.run(config | {"relative_tolerance": None}, out=tmp_path).summary
    assert plain.verdict[0] == "agrees"
