"""Calibration on simulated data fails wrong methods, and spares right ones that are slow."""

import numpy as np
import pymc as pm
import pytest

import harness
from harness.errors import InputError
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
from harness.truth.simulation import simulator
from harness.verification.calibration import calibration_checks, ranks
from harness.verification.calibration.trials import Trials
from tests.verification.samplers import Network, chains, weighting


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(ranks, "MAX_DATA_SETS", 24)
    monkeypatch.setattr("harness.verification.calibration.trials.MAX_SAMPLES", 500)


def calibrated(function, problem):
    trials = Trials(user_method(function).keeping_all_draws(), simulator(problem), 250, 1e-3, float)
    (found,) = calibration_checks(trials)
    return (found.fault and f"fault: {found.fault}") or found.note or found.passed


@pytest.fixture(scope="module")
def normal():
    """Each of its 200 posteriors is normal, with a variance of 1/2."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=200), observed=np.zeros(200))
    return load_problem(model)


def direct(power):
    def sampler(log_density, start, samples, rng):
        return start + rng.standard_normal((samples, len(start))) / np.sqrt(2 * power)

    return sampler


def walk_step(log_density, point, rng):
    offer = point + 0.12 * rng.standard_normal(len(point))
    return offer if np.log(rng.random()) < np.diff(log_density([point, offer])) else point


def unadjusted_step(log_density, point, rng):
    """Langevin's move, with no test of acceptance."""
    return point + 0.2 * log_density.gradient(point) + 0.4**0.5 * rng.standard_normal(len(point))


def walk(log_density, start, samples, rng):
    points = [start]
    for _ in range(samples - 1):
        points.append(walk_step(log_density, points[-1], rng))
    return np.array(points)


def short_chains(log_density, start, samples, rng):
    """Each of 25 chains is right, and too short. They are listed one after another."""
    offsets = np.zeros((samples // 25 + 1, 25, len(start)))
    for step, noise in enumerate(rng.normal(0, 0.5**0.5, offsets[1:].shape)):
        offsets[step + 1] = 0.99 * offsets[step] + (1 - 0.99**2) ** 0.5 * noise
    return start + offsets[1:].swapaxes(0, 1).reshape(-1, len(start))


def shuffled(log_density, start, samples, rng):
    """One right chain, which is too short, and whose rows have lost their order."""
    offsets = rng.normal(0, 0.5**0.5, (samples, len(start)))
    for step in range(1, samples):
        offsets[step] = 0.999 * offsets[step - 1] + (1 - 0.999**2) ** 0.5 * offsets[step]
    return start + rng.permutation(offsets)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (short_chains, "have not converged"),
        (shuffled, "have not converged"),
        (direct(1), "holds on"),
        (direct(0.8), "fault: "),
        (walk, "cannot be judged"),
        (walk_step, "holds on"),
        (unadjusted_step, "its steps change"),
    ],
)
def test_a_density_of_200_dimensions(normal, function, words):
    assert words in calibrated(function, normal)


def test_a_right_chain_that_is_trapped_in_one_mode_gets_a_note():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("x", 0, 10, shape=8)), 0.1, observed=np.ones(8))

    def sampler(log_density, start, samples, rng):
        return start + 0.1 * rng.standard_normal((samples, 8))

    assert "trapped in one mode" in calibrated(sampler, load_problem(model))


@pytest.fixture(scope="module")
def wide():
    parameters = {"size": 60, "parents": 2, "width": 40, "concentration": 0.5}
    return load_problem("random-network", parameters=parameters, random_evidence={"leaves": "100%"})


def prior_marginals(model, evidence, samples, rng):
    rows = Network(model, {}, rng, None).forward(4 * samples, clamp=False)
    shares = {name: np.bincount(rows[name], minlength=2) / (4 * samples) for name in rows}
    return {"marginals": {name: shares[name] for name in shares.keys() - evidence.keys()}}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (weighting("weights dropped"), "fault: "),
        (prior_marginals, "probabilities are off"),
        (chains("gibbs_sweep", burn_in=6), "holds on"),
    ],
)
def test_a_network(wide, function, words):
    assert words in calibrated(function, wide)


@pytest.mark.parametrize(("share", "words"), [(1, "holds on"), (0.3, "than its variances allow")])
def test_a_filter(share, words):
    @harness.declare(kind="time-series")
    def kalman(model, observations, samples, rng):
        mean, variance, rows = 0.0, 1.0, []
        for seen in observations:
            gain = variance / (variance + 0.25)
            rows.append((mean := mean + gain * (seen - mean), share * (1 - gain) * variance))
            variance = (1 - gain) * variance + 0.04
        return dict(zip(("means", "variances"), np.transpose(rows), strict=True))

    assert words in calibrated(kalman, load_problem("local-level"))


def test_bets_on_fair_scores_win_no_more_often_than_stated():
    """The scores are as wide as can be, with all the bias that is forgiven."""
    rng, wins = np.random.default_rng(0), 0
    for _ in range(300):
        bets = ranks.Bets(np.array([[1.0], [0.0]]))
        for score in np.where(rng.random((60, 1)) < (1 + ranks.SLACK) / 2, 1.0, -1.0):
            if bets.wealth < 10:
                bets.settle(score)
        wins += bets.wealth >= 10
    assert 5 < wins <= 30 + 3 * 5.2


def test_verify_calibrates_on_a_model_that_has_no_truth():
    def sampler(log_density, start, samples, rng):
        if len(start) > 2:
            return start + 1e-3 * rng.standard_normal((samples, len(start)))
        offsets = 2 * rng.standard_t(4, (samples, len(start)))
        logs = log_density(start + offsets) + 2.5 * np.log1p(offsets**2 / 16).sum(axis=1)
        return start + offsets, np.exp(logs - logs.max())

    found = harness.verify(sampler, samples=250, model="logistic", parameters={"columns": 12})
    assert "FAIL calibration: On logistic (your model, on simulated data)" in str(found)
    assert "parameters={'columns': 12}" in str(found)


def test_a_model_with_neither_a_truth_nor_simulated_data_is_refused_with_both_reasons():
    with pytest.raises(InputError, match=r"no truth.*Nor can data.*one law"):
        harness.verify(direct(1), model={"log_density": lambda x: -x @ x, "start": np.ones(300)})
