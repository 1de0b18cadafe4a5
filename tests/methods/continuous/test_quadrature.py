"""Quadrature against closed forms, on densities that samplers get wrong."""

import numpy as np
import pytest
from scipy import stats

from harness.diagnostics.codes import Code
from harness.errors import Declined, Improper, InputError
from harness.methods.continuous.quadrature import meter
from harness.methods.continuous.quadrature.method import Quadrature
from harness.problems.load import load_problem
from harness.running import driver
from tests.real_support import run, value_of
from tests.support import answer


def posed(function, start, **options):
    model = {"log_density": lambda rows: function(np.atleast_2d(rows).T), "start": start}
    return load_problem(model, **options)


def normal(x, mean=0.0, deviation=1.0):
    return -0.5 * ((x - mean) / deviation) ** 2 - np.log(deviation * np.sqrt(2 * np.pi))


def where(is_inside, heights=0.0):
    return np.where(is_inside, heights, -np.inf)


def spike(x, at=4.0, width=0.02):
    return np.logaddexp(normal(x).sum(axis=0), normal(x, at, width).sum(axis=0))


def comb(x):
    """Twenty peaks, of which the narrowest holds half of the mass."""
    others = np.logaddexp.reduce(normal(x, np.arange(1.0, 20)[:, None], 0.1), axis=0) - np.log(19)
    return np.logaddexp(others, normal(x[0], 2.5, 0.001))


def tilted(x):
    return normal(x[0] - 1, 0, 2) + normal(x[1] - 3 * x[0], 0, 1e-5)


# The log density, its start, and then its means, variances and integral.
CASES = {
    "a narrow peak among many": (comb, [5], [6.25], [29.0675], 2),
    "a far mode": (lambda x: spike(x, 1e6, 1), [0], [5e5], [2.5e11 + 1], 2),
    "a tiny scale": (lambda x: normal(x[0], 3e-8, 1e-8), [1], [3e-8], [1e-16], 1),
    "a box": (lambda x: where((x[0] > 2) & (x[0] < 5)), [3], [3.5], [0.75], 3),
    "a pole": (lambda x: where(x[0] > 0, -0.8 * np.log(x[0]) - x[0]), [1], [0.2], [0.2], 4.5908437),
    "two poles": (
        lambda x: where(abs(x[0]) < 1, -0.5 * np.log(1 - x[0] ** 2)),
        *([0.1], [0], [0.5], np.pi),
    ),
    "heavy tails": (lambda x: stats.t.logpdf(x[0], 3), [1], [0], [3], 1),
    "a spike beside a hill": (spike, [0, 0], [2, 2], [4.5002] * 2, 2),
    "unlike scales": (
        lambda x: normal(x[0], 5e8, 1e8) + normal(x[1], 0, 1e-8),
        *([1, 1], [5e8, 0], [1e16, 1e-16], 1),
    ),
    "a thin slanting ridge": (tilted, [0, 0], [1, 3], [4, 36], 1),
    "a thin banana": (
        lambda x: normal(x[0]) + normal(x[1], x[0] ** 2, 1e-4),
        *([0, 0], [0, 1], [1, 2], 1),
    ),
    "a thin ring": (
        lambda x: normal(np.hypot(x[0] - 1, x[1]), 5, 1e-3),
        *([0, 0], [1, 0], [12.5, 12.5], 10 * np.pi),
    ),
    "a winding ridge": (
        lambda x: normal(x[0], 0, 3) + normal(x[1], np.sin(2 * x[0]), 0.01),
        *([0, 0], [0, 0], [9, 0.5001], 1),
    ),
    "a ridge that winds the other way": (
        lambda x: normal(x[1], 0, 3) + normal(x[0], np.sin(2 * x[1]), 0.01),
        *([0, 0], [0, 0], [0.5001, 9], 1),
    ),
    "a grid of peaks": (
        lambda x: np.logaddexp.reduce([normal(x, at, 0.03) for at in range(5)]).sum(axis=0),
        *([0, 0], [2, 2], [2.0009] * 2, 25),
    ),
    "a disc": (lambda x: where(np.hypot(*x) < 2), [0.1, 0.1], [0, 0], [1, 1], 4 * np.pi),
    "a band with hard edges": (
        lambda x: where((abs(x[0] - x[1]) < 0.01) & (abs(x[0]) < 1)),
        *([0, 0], [0, 0], [1 / 3, 1.0001 / 3], 0.04),
    ),
    "a funnel": (
        lambda x: normal(x[0], 0, 2) + normal(x[1], 0, np.exp(x[0] / 2)),
        *([0, 1], [0, 0], [4, np.exp(2)], 1),
    ),
    "a pole along an edge": (
        lambda x: where(x[1] > 0, normal(x[0]) - 0.5 * np.log(x[1]) - x[1]),
        *([1, 1], [0, 0.5], [1, 0.5], np.pi**0.5),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_right_within_small_errors(case):
    function, start, means, variances, integral = CASES[case]
    estimate = run("quadrature", posed(function, start), 300_000 if len(start) > 1 else 30_000)
    assert estimate.reliable and not estimate.exact, estimate.doubts
    values, errors = (
        a.reshape(len(start), -1).T for a in (estimate.values, estimate.standard_errors)
    )
    assert (abs(values[0] - means) <= 4 * errors[0]).all()
    assert (abs(values[1] - variances) <= 4 * errors[1]).all()
    assert (errors[0] < 0.01 * np.sqrt(variances)).all()
    gap = abs(estimate.log_evidence - np.log(integral))
    assert gap <= 4 * estimate.log_evidence_standard_error + 1e-7 < 0.1


def test_cdfs_expectations_and_draws_follow_the_law():
    problem = posed(tilted, [0, 0], expectations={"event": lambda x: x[:, 0] + x[:, 1] > 6})
    estimate = run("quadrature", problem, 200_000)
    laws = stats.norm([[1], [3]], [[2], [6]])
    cdfs, errors = (
        a[:-1].reshape(2, -1)[:, 2:] for a in (estimate.values, estimate.standard_errors)
    )
    assert (abs(cdfs - laws.cdf(estimate.cdf_points)) < 4 * errors).all() and errors.max() < 0.005
    assert abs(estimate.values[-1] - stats.norm.sf(6, 4, 8)) < 4 * estimate.standard_errors[-1]
    x, y = estimate.trace.draws.reshape(-1, 2).T
    assert (
        stats.kstest(x[:2000], stats.norm(1, 2).cdf).pvalue > 1e-3 and abs(y - 3 * x).max() < 1e-4
    )


@pytest.mark.parametrize(("freedom", "moment"), [(0.5, "mean"), (1, "mean"), (2, "variance")])
def test_a_moment_that_does_not_exist_is_doubted(freedom, moment):
    estimate = run("quadrature", posed(lambda x: stats.t.logpdf(x[0], freedom), [1]), 10_000)
    assert estimate.has_doubt(Code.HEAVY_TAILS) and f"its {moment}" in estimate.doubts[0]
    true = stats.t.cdf(estimate.cdf_points[0], freedom)
    assert estimate.values[2:] == pytest.approx(true, abs=2e-3)


def test_a_pole_that_rounding_hides_is_doubted():
    problem = posed(lambda x: where((x[0] > 1) & (x[0] < 2), -0.95 * np.log(x[0] - 1)), [1.5])
    assert run("quadrature", problem, 10_000).has_doubt(Code.NOT_CONVERGED)


def test_a_plateau_far_below_the_peak_is_improper():
    problem = posed(lambda x: normal(x[0]) + np.logaddexp(normal(x[1]), -300), [0, 0])
    with pytest.raises(Improper, match=r"improper.*x\[1\]"):
        run("auto", problem, 100_000)


def test_nan_beside_the_mass_is_refused():
    with pytest.raises(InputError, match="NaN at x"):
        run("quadrature", posed(lambda x: 2 * np.log(x[0]) - x[0], [1]), 10_000)


def test_it_keeps_a_budget_of_samples_and_repeats_itself():
    calls = []
    problem = posed(lambda x: calls.append(x.shape[1]) or spike(x), [0, 0])
    calls.clear()
    first = run("quadrature", problem, 50_000)
    assert 25_000 < sum(calls) == first.samples <= 50_000
    assert (run("quadrature", problem, 50_000).values == first.values).all()
    with pytest.raises(Declined, match="evaluations"):
        run("quadrature", problem, 1000)


def test_auto_integrates_the_catalogs_mixture():
    problem = load_problem("mixture", parameters={"separation": 200.0})
    estimate = run("auto", problem, 10_000)
    assert estimate.answered_by == "quadrature"
    assert value_of(problem, estimate.values, "x") == pytest.approx(40, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_for_a_mode_starts_from_the_scan(seed):
    estimate = run("auto", posed(spike, [0, 0], task="map"), 100_000, seed)
    assert estimate.values == pytest.approx([4, 4]) and estimate.samples <= 100_000


def periodic(x, times=np.random.default_rng(1).uniform(0, 3000, 30)):  # noqa: B008
    """A frequency of 3.3 and a phase of 1, among tens of thousands of lower peaks."""
    misfits = np.sin(np.outer(times, x[0]) + x[1]) - np.sin(3.3 * times + 1)[:, None]
    return where((abs(x - 3) < 3).all(axis=0), -2 * (misfits**2).sum(axis=0))


def test_a_scan_that_is_too_coarse_for_the_peaks_is_doubted():
    estimate = run("auto", posed(periodic, [1, 2]), 40_000)
    assert abs(estimate.values[0] - 3.3) > 0.01 and estimate.has_doubt(Code.MISSED_MASS)


def test_it_keeps_its_time_when_the_density_is_slow(monkeypatch):
    now = [0.0]

    def slow(x):
        now[0] += 1e-3 * x.shape[1]
        return normal(x[0])

    for module in (meter, driver):
        monkeypatch.setattr(module, "working_seconds", lambda: now[0])
    problem = posed(slow, [1])
    estimate = answer(Quadrature(), problem, seconds=3)
    assert 1.5 < estimate.seconds < 3.1 and abs(estimate.values[1] - 1) < 0.01
    before = now[0]
    with pytest.raises(Declined, match="needs"):
        answer(Quadrature(), problem, seconds=0.5)
    assert now[0] - before < 0.15
