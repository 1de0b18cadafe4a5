import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from harness.problems.continuous import pymc_compiled
from harness.problems.continuous.lanes.tracing import compile_lanes
from harness.problems.continuous.model import differences
from harness.problems.continuous.native import using_threads
from harness.problems.continuous.pymc_model import PymcModel
from harness.running.threads import map_threaded

SIZES = np.geomspace(1e-320, 1e308, 500)
NUMBERS = np.r_[
    SIZES, -SIZES, np.linspace(-760, 760, 985), np.linspace(-3, 3, 12), 0, np.inf, np.nan
]
RNG = np.random.default_rng(0)
MATRIX, INDEX, WEIGHTS = RNG.normal(size=(19, 12)), RNG.integers(12, size=40), RNG.normal(size=40)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pt.exp, np.exp),
        (pt.log, np.log),
        (pt.log1p, np.log1p),
        (pt.expm1, np.expm1),
        (pt.sigmoid, special.expit),
        (pt.softplus, lambda x: np.logaddexp(0, x)),
        (pt.gammaln, special.gammaln),
        (pt.psi, special.psi),
    ],
)
@np.errstate(all="ignore")
def test_functions_are_right_over_the_whole_range(ours, theirs):
    numbers, near_zero = NUMBERS, 1e-307
    if theirs in (special.gammaln, special.psi):  # libraries differ at their poles
        numbers = np.where((NUMBERS > 1e-305) | (abs(NUMBERS + 1.5) < 1.4), NUMBERS, 1.0)
        numbers, near_zero = np.where(abs(numbers + 1) < 0.9, -0.5, numbers), 1e-13
    x = pt.dvector()
    found = compile_lanes([x], [(20,)], [ours(x)])(numbers.reshape(20, -1))
    assert_allclose(found.ravel(), theirs(numbers), 1e-12, near_zero)


def recurrence(x):
    def step(shock, before, last, rate):
        return shock + rate * last - 0.1 * before**2

    taps = [{"initial": x[:2], "taps": [-2, -1]}]
    return pytensor.scan(step, [x[2:]], taps, [x[0] / 9], return_updates=False)


def factorised(x):
    root = pt.linalg.cholesky(pt.outer(x[:4], x[:4]) + np.eye(4))
    return pt.linalg.solve_triangular(root, x[4:].reshape((4, 2)), lower=True) * pt.diag(root)[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: pt.exp(x[INDEX] * WEIGHTS) / pt.exp(x[INDEX] * WEIGHTS).sum(),
        lambda x: MATRIX @ x,
        lambda x: x.reshape((3, 4)) @ x.reshape((4, 3)),
        lambda x: pt.logsumexp(x[:, None] * x[::-1], axis=0) + x.max(),
        lambda x: pt.cumsum(x.reshape((3, 4)), axis=1)[::-1].T,
        lambda x: pt.concatenate([x[:3], np.ones(2), x[x.shape[0] - 2 :]])[[0, 0, 3]].inc(x[5]),
        recurrence,
        factorised,
    ],
)
def test_graphs_and_their_gradients_agree_with_pytensor(build):
    x = pt.dvector("x")
    outputs = [value := build(x), pytensor.grad(pt.sin(value).sum(), x)]
    reference = pytensor.function([x], outputs, mode=pytensor.compile.Mode("py", None))
    points = np.random.default_rng(1).normal(0, 0.7, (12, 11))  # a block of lanes, and a part
    expected = [np.concatenate([one.ravel() for one in reference(point)]) for point in points.T]
    assert_allclose(compile_lanes([x], [(12,)], outputs)(points).T, expected, 1e-10, 1e-12)


def counts_model():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("scale"), shape=12)
        pm.Poisson("counts", pt.exp(effects[INDEX]), observed=INDEX % 5)
    return PymcModel("counts", model)


def counts_density(points):
    scale, effects = np.exp(points[0]), points[1:]
    prior = stats.halfnorm.logpdf(scale) + points[0] + stats.norm.logpdf(effects, 0, scale).sum(0)
    return prior + stats.poisson.logpmf(INDEX[:, None] % 5, np.exp(effects[INDEX])).sum(0)


def test_a_model_is_compiled_and_threads_change_nothing():
    model, points = counts_model(), np.random.default_rng(2).normal(size=(13, 9001))
    assert model.native("gradient").is_compiled
    assert_allclose(alone := model.log_density(points), counts_density(points), 1e-7)
    few = points[:, :3]
    assert_allclose(model.gradient(few), differences(counts_density, few), 1e-5, 1e-6)
    calls = []

    def counted(work, parts, threads):
        calls.append(len(parts))
        return map_threaded(work, parts, threads)

    with using_threads(3, counted):
        assert_array_equal(model.log_density(points), alone)
    assert calls == [3]


def test_code_that_disagrees_with_pytensor_is_not_used(monkeypatch):
    def faulty(inputs, shapes, outputs):
        return compile_lanes(inputs, shapes, [1.0001 * one for one in outputs])

    monkeypatch.setattr(pymc_compiled, "compile_lanes", faulty)
    model, points = counts_model(), np.random.default_rng(2).normal(size=(13, 3))
    assert_allclose(model.log_density(points), counts_density(points), 1e-7)
    assert hasattr(model._get("log_density"), "py_func")  # Numba's own, with no wrapper
