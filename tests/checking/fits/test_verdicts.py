from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from harness.checking.fits import verdict
from harness.problems.continuous.stored_fit import read_fit
from harness.problems.load import load_problem
from harness.truth.finder import find_truth
from tests.fits import checked, in_process, normal_chains

NORMAL = {"mean": [1.0, -2.0, 0.0], "covariance": [[4, 1.8, 0], [1.8, 1, 0], [0, 0, 1]]}
ROOT = np.linalg.cholesky(NORMAL["covariance"])


def normal_fit(scores):
    return {"x": NORMAL["mean"] + scores @ ROOT.T}


def two_modes(x):
    """Seven tenths of the mass at -6, and the rest at 6."""
    return np.logaddexp(np.log(0.7) - (x + 6) ** 2 / 2, np.log(0.3) - (x - 6) ** 2 / 2)


TWO_MODES = {"log_density": two_modes, "start": 0.0}


@pytest.mark.parametrize(
    "law", [stats.lognorm(1.5), stats.t(2), stats.cauchy(), stats.poisson(3), stats.bernoulli(0.1)]
)
def test_right_fits_pass_whatever_the_skew_tails_or_autocorrelation(law):
    problem, verdicts = load_problem(law), Counter()
    truth = find_truth(problem, call=in_process)
    for seed in range(40):
        correlation = (0.0, -0.4, 0.7, 0.99)[seed % 4]
        draws = law.ppf(ndtr(normal_chains(seed, 4, 1000, correlation=correlation)))
        fit = read_fit({"x": draws}).matched(problem.model)
        verdicts[correlation < 0.9, verdict.against(problem, fit, truth).verdict] += 1
    assert verdicts[True, "right"] == 30 and not verdicts[False, "wrong"]


def test_a_shift_is_named_and_measured():
    fit = normal_fit(normal_chains(0, 4, 1000, 3, correlation=0.3))
    assert checked(NORMAL, fit).to_dict()["diagnostics_truthful"] is True
    fit["x"][..., 2] += 0.25
    found = checked(NORMAL, fit)
    assert (found.exit_status, found.to_dict()["off"]) == (1, ["x[2]"])
    assert found.variables.loc["x[2]", "mean_error"] == pytest.approx(0.25, abs=0.07)
    assert "deviations too high" in str(found)
    with pytest.raises(AssertionError, match="WRONG"):
        found.assert_passed()


def test_mean_field_variances_fail_though_r_hat_and_ess_are_perfect():
    deviations = np.diag(np.linalg.inv(NORMAL["covariance"])) ** -0.5
    found = checked(NORMAL, {"x": NORMAL["mean"] + deviations * normal_chains(0, 1, 2000, 3)})
    assert found.to_dict()["off"] == ["x[0]", "x[1]"]
    assert found.variables["deviation_ratio"].tolist() == pytest.approx([0.436, 0.436, 1], abs=0.05)
    assert found.to_dict()["diagnostics_truthful"] is False and "too small" in str(found)


def test_a_few_hundred_draws_that_are_a_fifth_too_narrow_never_pass():
    found = [checked(NORMAL, normal_fit(0.8 * normal_chains(s, 1, 500, 3))) for s in range(10)]
    assert {one.verdict for one in found} == {"wrong"}


def test_the_right_moments_do_not_excuse_the_wrong_shape():
    found = checked(stats.expon(), {"x": 1 + normal_chains(0, 4, 1000)})
    assert found.verdict == "wrong"


def test_a_missing_mode_is_located():
    found = checked(TWO_MODES, {"x": normal_chains(0, 4, 1000) - 6}).to_dict()
    (mode,) = found["missing_modes"]
    assert (mode["near"], mode["mass"]) == pytest.approx((6, 0.3), abs=0.02)
    assert mode["share"] == 0 and found["verdict"] == "wrong" and found["r_hat"] < 1.005
    assert found["diagnostics_truthful"] is False


def test_chains_that_are_stuck_in_the_wrong_proportions_fail():
    found = checked(TWO_MODES, {"x": normal_chains(0, 4, 1000) + np.c_[[-6, 6, 6, 6]]})
    assert found.verdict == "wrong" and found.to_dict()["diagnostics_truthful"] is True
    assert "holds 70% of the posterior and 25% of the draws" in found.to_dict()["findings"][0]


def test_a_funnel_s_neck_is_missed_even_where_one_chain_sticks_and_ruins_the_ess():
    scores = normal_chains(0, 4, 1000, 10, correlation=0.8)
    log_variance = 3 * stats.norm.ppf(0.12 + 0.88 * ndtr(scores[..., 0]))
    draws = np.dstack((log_variance, np.exp(log_variance / 2)[..., None] * scores[..., 1:]))
    draws[0, 300:800] = draws[0, log_variance[0].argmin()]
    found = checked("funnel", {"x": draws})
    assert found.verdict == "wrong" and found.to_dict()["ess"] < 50
    assert "x[0]: no draw is below -3.5" in str(found)


def test_chains_that_never_moved_fail():
    assert checked(NORMAL, normal_fit(np.zeros((4, 500, 3)))).verdict == "wrong"


def test_resampled_draws_are_worth_only_their_distinct_ones():
    picks = np.random.default_rng(0).integers(60, size=(1, 4000))
    assert checked(NORMAL, normal_fit(normal_chains(0, 1, 60, 3)[0, picks])).exit_status == 3


@pytest.mark.parametrize("shape", [(2, 30), (4, 3)])
def test_a_short_fit_cannot_be_told(shape):
    found = checked(NORMAL, normal_fit(normal_chains(0, *shape, 3)))
    assert found.exit_status == 3 and "too short" in str(found)


def test_a_few_far_draws_are_not_passed():
    scores = normal_chains(0, 4, 1000, 3)
    scores[:, 0] = 80
    assert "warm-up" in checked(NORMAL, normal_fit(scores)).to_dict()["reason"]


def test_with_no_truth_nothing_is_claimed():
    flat = {"log_density": lambda x: -np.log1p(x**2) / 4, "start": 0.0}
    found = checked(flat, {"x": normal_chains(0, 4, 200)})
    assert found.exit_status == 3 and found.to_dict()["truth"] is None


def test_a_fit_that_reaches_mass_which_the_truth_lacks_is_not_blamed(monkeypatch):
    half = {"log_density": lambda x: np.log(0.7) - (x + 6) ** 2 / 2, "start": 0.0}
    lacking = find_truth(load_problem(half), call=in_process)
    monkeypatch.setattr(verdict, "find_truth", lambda *_, **__: lacking)
    modes = np.random.default_rng(0).choice([-6, 6], (4, 1000), p=[0.7, 0.3])
    found = checked(TWO_MODES, {"x": modes + normal_chains(1, 4, 1000)})
    assert found.passed and "redone after the fit reached" in found.to_dict()["truth"]


def test_in_many_dimensions_another_mode_withdraws_a_reference_and_a_shift_does_not(monkeypatch):
    def log_density(x):
        return np.logaddexp(-(x**2).sum(-1) / 2, -((x + 5) ** 2).sum(-1) / 2)

    model, scores = (
        {"log_density": log_density, "start": np.zeros(80)},
        normal_chains(0, 2, 200, 80),
    )
    one_mode = load_problem({"mean": np.zeros(80), "covariance": np.eye(80)})
    finding = find_truth(one_mode, call=in_process)
    finding = finding._replace(truth=replace(finding.truth, origin="reference: a long run"))
    monkeypatch.setattr(verdict, "find_truth", lambda *_, **__: finding)
    assert "another mode" in checked(model, {"x": scores - 5}).to_dict()["reason"]
    assert checked(model, {"x": scores + 5}).verdict == "wrong"


def mixture_of(centres, prior_means):
    data = np.repeat(centres, 30) + normal_chains(0, 1, 60)[0]

    def log_density(means):
        logs = -((data[:, None] - means) ** 2) / 2
        return np.logaddexp(*logs.T).sum() - ((means - prior_means) ** 2).sum() / 50

    return {"log_density": log_density, "start": np.zeros(2)}


def test_label_switching_is_named_only_where_the_density_is_symmetric(monkeypatch):
    monkeypatch.setattr(verdict, "find_truth", lambda *_, **__: verdict.Finding(None, "none"))
    fit = {"x": [-3, 3] + 0.18 * normal_chains(0, 4, 500, 2)}
    found = checked(mixture_of([-3, 3], 0), fit)
    assert found.verdict == "wrong" and "Label switching" in str(found)
    assert not checked(mixture_of([-3, 3], [-1, 1]), fit).to_dict()["label_switching"]
    fit["x"][:2] = fit["x"][:2, :, ::-1]
    found = checked(mixture_of([-3, 3], 0), fit)
    assert found.exit_status == 3 and found.to_dict()["label_switching"]
