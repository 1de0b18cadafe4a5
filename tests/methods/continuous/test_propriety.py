"""Each density's integral is known to be finite or infinite."""

import numpy as np
import pytest

from harness.methods.continuous.propriety import why_improper
from harness.problems.continuous.users_density import UserDensity

DATA = np.array([3.4, -1.1, -1.6, 0.7, -0.1, 2.6, 1.8, -1.2])


def extra_variance(x):
    variance = 0.64 + np.exp(2 * x[1])
    return -0.5 * ((DATA[:, None] - x[0]) ** 2).sum(axis=0) / variance - 4 * np.log(variance)


def on_a_scale(x):
    return np.where(x[1] > 0, extra_variance([x[0], np.log(x[1])]), -np.inf)


def funnel(x):
    """A scale x[0], with no prior yet, over effects that are each seen once."""
    effects = x[1:]
    return (-x[0] - 0.5 * (effects * np.exp(-x[0])) ** 2 - 0.5 * (effects - 1) ** 2).sum(axis=0)


def box(x, edge):
    return np.where(np.abs(x) < edge, 0.0, -np.inf)


IMPROPER = {
    "a flat prior on a log scale": (2, extra_variance, "x[1]"),
    "a plateau far below the peak": (1, lambda x: np.logaddexp(-(x[0] ** 2), -5000), "x[0]"),
    "a tail like 1 / x": (1, lambda x: -0.5 * np.log1p(x[0] ** 2), "x[0]"),
    "a plane that falls like 1 / r²": (2, lambda x: -np.log1p((x**2).sum(axis=0)), "x["),
    "only a sum is known": (2, lambda x: -((x[0] + 3.3 * x[1] - 1) ** 2), "x["),
    "only a product is known": (2, lambda x: -((x[0] * x[1] - 1) ** 2) * 50, "x["),
    "a curved ridge": (2, lambda x: -((x[1] - x[0] ** 2) ** 2), "x["),
    "a sum among others": (5, lambda x: -((x[3] - x[4]) ** 2) - (x[:3] ** 2).sum(axis=0), "x["),
    "separated classes": (1, lambda x: np.log(p := 1 / (1 + np.exp(-x[0]))) + 0 * np.log1p(-p), ""),
    "a funnel with a flat prior": (4, funnel, "x[0]"),
    "one of many": (40, lambda x: -(x[:39] ** 2).sum(axis=0) - np.logaddexp(0, x[39]), "x[39]"),
    "a prior of 1 / scale": (2, lambda x: on_a_scale(x) - np.log(np.abs(x[1])), "x[1]"),
    "a strip": (2, lambda x: box(x[0], 1), "x[1]"),
}
PROPER = {
    "a prior of 1 / √scale": (2, lambda x: on_a_scale(x) - 0.5 * np.log(np.abs(x[1]))),
    "a wide normal": (2, lambda x: -((x / 1e12) ** 2).sum(axis=0)),
    "a narrow normal": (2, lambda x: -((x / 1e-9) ** 2).sum(axis=0)),
    "a wide box": (2, lambda x: box(x, 1e9).sum(axis=0) + 1e-30 * x[0]),
    "tails heavier than Cauchy's": (1, lambda x: -0.6 * np.log1p(x[0] ** 2)),
    "a Cauchy plane": (2, lambda x: -1.5 * np.log1p((x**2).sum(axis=0))),
    "a vague gamma prior": (1, lambda x: 0.001 * (np.log(np.exp(x[0])) - np.exp(x[0]))),
    "a sum with vague priors": (2, lambda x: -((x[0] + x[1]) ** 2) - ((x / 1e6) ** 2).sum(axis=0)),
    "a funnel": (2, lambda x: funnel(x) + x[0] - np.logaddexp(0, 2 * x[0])),
    "a wide funnel": (20, lambda x: funnel(x) + x[0] - np.logaddexp(0, 2 * x[0])),
    "a funnel in a box": (3, lambda x: funnel(x) + box(x[0], 100)),
    "a plateau with a vague prior": (2, lambda x: extra_variance(x) - (x[1] / 1000) ** 2),
}


def verdict(size, function):
    model = UserDensity("f", lambda rows: function(np.atleast_2d(rows).T), np.full(size, 0.5))
    return why_improper(model, np.random.default_rng(0).uniform(0.2, 0.9, (size, 2)))


@pytest.mark.parametrize("case", IMPROPER)
def test_an_infinite_integral_is_called_improper_by_its_variable(case):
    size, function, name = IMPROPER[case]
    reason = verdict(size, function)
    assert reason and "improper" in reason and name in reason


@pytest.mark.parametrize("case", PROPER)
def test_a_finite_integral_is_not(case):
    assert verdict(*PROPER[case]) is None
