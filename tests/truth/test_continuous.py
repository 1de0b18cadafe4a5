import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special, stats

from harness.problems.continuous.load import CATALOG
from harness.problems.load import load_problem
from harness.truth.cdfs import cdf_at
from harness.truth.real.closed_forms import closed_form
from harness.truth.real.peaks import affordable_points
from harness.truth.real.quadrature import by_quadrature
from tests.real_support import find, from_catalog, solved, value_of


def test_a_network_with_evidence_matches_pgmpy():
    import networkx as nx
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    network = LinearGaussianBayesianNetwork([("c", "d"), ("a", "c"), ("b", "c"), ("a", "d")])
    network.add_cpds(
        LinearGaussianCPD("a", [1], 2),
        LinearGaussianCPD("b", [-1], 0.5),
        LinearGaussianCPD("c", [0.5, 2, -1], 1.5, ["b", "a"]),
        LinearGaussianCPD("d", [3, 0.3, 0.7], 0.8, ["a", "c"]),
    )
    order = list(nx.topological_sort(network))
    mean, covariance = network.to_joint_gaussian()
    seen = order.index("d")
    gain = covariance[seen] / covariance[seen, seen]
    problem, truth = solved(load_problem(network, evidence={"d": 2.0}))
    for name in "abc":
        at = order.index(name)
        expected = mean[at] + gain[at] * (2 - mean[seen])
        assert value_of(problem, truth.values, name) == pytest.approx(expected, abs=1e-7)
        expected = covariance[at, at] - gain[at] * covariance[seen, at]
        assert value_of(problem, truth.values, name, "variance") == pytest.approx(
            expected, abs=1e-7
        )
    evidence = stats.norm.logpdf(2, mean[seen], covariance[seen, seen] ** 0.5)
    assert truth.log_evidence == pytest.approx(evidence)


@pytest.mark.parametrize("name", ["gaussian-field", "ecoli70", "arth150"])
def test_sparse_variances_match_the_dense_inverse(name):
    model = CATALOG[name]()
    variances = closed_form(model).marginals.moments[:, 1]
    assert_allclose(variances, np.diag(np.linalg.inv(model.precision.toarray())), rtol=1e-9)


def test_sparse_variances_survive_a_factor_that_underflows():
    ring = sparse.diags_array(
        [1e-200, 1e-200, 2.0, 1e-200, 1e-200], offsets=[-7, -1, 0, 1, 7], shape=(50, 50)
    )
    model = load_problem({"precision": ring}).model
    assert_allclose(closed_form(model).marginals.moments[:, 1], 0.5)


@pytest.mark.parametrize("name", ["beta-bernoulli", "normal-mean", "exponential"])
def test_quadrature_on_a_line_matches_closed_forms(name):
    exact, numeric = closed_form(CATALOG[name]()), by_quadrature(load_problem(name))
    assert numeric.marginals.gap_to(exact.marginals) < numeric.precision < 1e-4
    assert numeric.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)


def test_quadrature_finds_both_of_two_far_modes():
    problem, truth = from_catalog("mixture", separation=200.0)
    assert value_of(problem, truth.values, "x") == pytest.approx(40, rel=1e-5)
    assert value_of(problem, truth.values, "x", "variance") == pytest.approx(8401, rel=1e-5)


def test_nested_quadrature_matches_a_plain_grid():
    problem, truth = from_catalog("logistic", rows=30, columns=2)
    axis = np.linspace(-12, 12, 241)
    points = np.reshape(np.meshgrid(axis, axis), (2, -1))
    weights = np.exp(problem.model.log_density(points))
    assert truth.log_evidence == pytest.approx(np.log(weights.sum() * 0.1**2), abs=1e-5)
    means = [value_of(problem, truth.values, name) for name in problem.model.variables]
    assert_allclose(means, points @ weights / weights.sum(), atol=1e-5)


def test_eight_schools_matches_adaptive_quadrature_of_the_marginal_likelihood():
    problem, truth = from_catalog("eight-schools")
    effects, variances = problem.model.effects[:, 0], problem.model.error_variances[:, 0]

    def joint(tau):
        marginal = stats.multivariate_normal(cov=np.diag(variances + tau**2) + 25)
        return (
            marginal.pdf(effects) * stats.halfcauchy.pdf(tau, scale=5) * np.array([1, tau]) * 1e13
        )

    mass, moment = integrate.quad_vec(joint, 0, 300)[0]
    assert truth.log_evidence == pytest.approx(np.log(mass / 1e13), abs=1e-6)
    assert value_of(problem, truth.values, "tau") == pytest.approx(moment / mass, abs=1e-5)


def test_the_cdf_is_scored_at_the_true_quantiles():
    _, truth = from_catalog("exponential", rate=2.0)
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    assert_allclose(cdf_at(truth.cdf_knots, -np.log1p(-levels[None]) / 2)[0], levels, atol=1e-6)
    assert_allclose(truth.values, [0.5, 0.25, *levels])
    curve = truth.densities["x"]
    assert_allclose(curve.y, 2 * np.exp(-2 * curve.x), rtol=1e-3)


def test_a_dirichlets_entropy_is_within_the_stated_precision():
    problem, truth = from_catalog("dirichlet")
    counts = problem.model.concentration
    exact = special.digamma(11) - counts / 10 @ special.digamma(counts + 1)
    assert abs(truth.values[-1] - exact) < truth.precision * truth.scales[-1] < 1e-4


@pytest.mark.parametrize("law", [stats.cauchy(), {"cdf": stats.cauchy.cdf}])
def test_moments_that_do_not_exist_have_no_truth(law):
    _, truth = solved(load_problem(law))
    assert np.isnan(truth.values[:2]).all() and np.isfinite(truth.values[2:]).all()


def test_modes_are_on_the_original_scale_and_a_pole_is_none():
    assert solved(load_problem(stats.gamma(3), task="map"))[1].values == pytest.approx([2], 1e-5)
    assert "without bound" in find(load_problem(stats.gamma(0.5), task="map")).reason


def spiked(size, at=4.0, width=0.02):
    """An equal mixture of a standard normal and a narrow one."""

    def log_density(x):
        return np.logaddexp(*(stats.norm.logpdf(x, *law).sum(-1) for law in ((0, 1), (at, width))))

    return {"log_density": log_density, "start": np.zeros(size)}


def test_a_narrow_mode_beside_a_wide_one_is_in_the_truth():
    problem, truth = solved(load_problem(spiked(2)))
    for name in problem.model.variables:
        assert value_of(problem, truth.values, name) == pytest.approx(2, abs=3 * truth.precision)
    assert truth.precision < 1e-3 and truth.log_evidence == pytest.approx(np.log(2), abs=1e-3)
    assert solved(load_problem(spiked(2), task="map"))[1].values == pytest.approx([4, 4])


def test_gauss_hermite_is_withdrawn_when_the_scan_finds_a_second_mode():
    assert "Gauss-Hermite" in solved(load_problem(spiked(3, at=0, width=0.9)))[1].origin
    assert find(load_problem(spiked(3, width=0.2))).truth is None


def test_an_improper_density_has_no_truth():
    for size in (1, 3):
        level = {"log_density": lambda x: np.logaddexp(-(x**2), -50).sum(-1), "start": [0] * size}
        assert "improper" in find(load_problem(level)).reason


def test_quadrature_gives_only_the_moments_that_exist():
    def log_density(x):
        return stats.t.logpdf(x, [1, 4]).sum(-1)

    problem, truth = solved(load_problem({"log_density": log_density, "start": [0, 0]}))
    assert np.isnan(truth.values[:2]).all()
    assert value_of(problem, truth.values, "x[1]", "variance") == pytest.approx(2, truth.precision)


def test_one_slow_call_does_not_shrink_what_the_time_is_thought_to_buy(clock):
    model, delays = load_problem("mixture").model, iter([0.5, 0, 0])

    def interrupted_once(points):
        clock.now += next(delays)

    assert affordable_points(model, 15, interrupted_once) == affordable_points(model, 15, len)
