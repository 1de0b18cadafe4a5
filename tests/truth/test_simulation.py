"""A simulated case's hidden draw follows the posterior that its problem states."""

from itertools import pairwise, product

import numpy as np
import pytest
from numpy.random import SeedSequence
from scipy.special import softmax

from harness.errors import InputError
from harness.estimate import Statistic
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.simulation import (
    densities,
    series,
    simulator,
    why_not_simulated,
)
from tests.simulated import simulated_cases


def enumerated(problem):
    states = np.array(list(product(*map(range, problem.graph.cardinality))))
    chances = softmax([problem.log_value(one) for one in states])
    return np.concatenate([np.bincount(column, chances) for column in states.T])


@pytest.mark.parametrize(
    "evidence", [{"WetGrass": "true"}, {"WetGrass": [0.05, 0.9], "Cloudy": [3, 1]}]
)
def test_hidden_states_follow_the_posterior_of_each_evidence(evidence):
    groups = {}
    for case in simulated_cases(load_problem("sprinkler", evidence=evidence), 1, 1500):
        groups.setdefault(case.problem.digest, []).append(case)
    assert len(groups) == 2 ** len(evidence)
    for cases in groups.values():
        exact = enumerated(cases[0].problem)
        error = np.mean([case.outcomes for case in cases], axis=0) - exact
        assert (np.abs(error) < 4 * np.sqrt(exact * (1 - exact) / len(cases))).all()


def test_a_case_rests_on_its_seed_and_index_alone():
    problem = load_problem("alarm")
    in_order = list(simulated_cases(problem, 3, 70, leaves=1.0))
    alone = simulator(problem, 3, leaves=1.0).case(69)
    assert alone.problem.digest == in_order[69].problem.digest
    assert len(alone.problem.evidence) == 11
    assert len({case.draw.tobytes() for case in in_order}) > 50


def test_a_markov_network_is_refused():
    problem = load_problem("ising")
    assert "Markov network" in why_not_simulated(problem)
    with pytest.raises(InputError, match="no cases can be simulated"):
        simulator(problem)


def standard_scores(cases, answer):
    """Return each hidden value's distance from its exact posterior mean, in deviations."""
    scores = []
    for case in cases:
        values, statistic = answer(case.problem).values, case.problem.quantities.statistic
        means, variances = (
            values[statistic == one] for one in (Statistic.MEAN, Statistic.VARIANCE)
        )
        scores.append((case.outcomes[statistic == Statistic.MEAN] - means) / np.sqrt(variances))
    return np.array(scores)


@pytest.mark.parametrize(
    ("model", "options", "method"),
    [
        ("linear-gaussian", {"parameters": {"steps": 6, "missing": (2,)}}, "kalman-filter"),
        ("hidden-markov", {"parameters": {"steps": 6}}, "forward-algorithm"),
        ("ecoli70", {"evidence": {"lacA": 1.0, "sucA": 0.0, "yheI": 2.0}}, "cholesky"),
    ],
)
def test_hidden_values_have_the_exact_posteriors_mean_and_variance(model, options, method):
    problem = load_problem(model, **options)
    solver, budget = make_method(method, problem.kind, problem.task), Budget(samples=500)
    scores = standard_scores(
        simulated_cases(problem, 0, 200), lambda one: drive(solver, one, budget, SeedSequence(0))
    )
    assert np.abs(scores.mean(axis=0)).max() < 4.5 / np.sqrt(200)
    assert 0.8 < scores.var() < 1.25


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        *((name, {}) for name in ("beta-bernoulli", "normal-mean", "clutter", "eight-schools")),
        *((name, {"rows": 20}) for name in ("probit", "logistic")),
        ("varying-effects", {"groups": 3}),
        ("item-response", {"persons": 5, "items": 3}),
        ("latent-gaussian-process", {"cells": 6}),
        ("volatility", {"steps": 6}),
    ],
)
def test_the_catalogs_posteriors_draw_from_their_densities(model, parameters):
    model, rng = load_problem(model, parameters=parameters).model, np.random.default_rng(0)
    draws = [model.draw_joint(rng) for _ in range(300)]
    assert densities.follows_density(model, draws, [])
    swapped = [one._replace(data=other.data) for one, other in pairwise(draws)]
    assert not densities.follows_density(model, swapped, [])


@pytest.mark.parametrize(
    ("model", "parameters"),
    [("growth", {}), ("stochastic-volatility", {}), ("local-level", {"degrees_of_freedom": 3})],
)
def test_the_catalogs_series_draw_from_their_densities(model, parameters):
    assert series.follows_density(load_problem(model, parameters=parameters).model)


@pytest.mark.parametrize(("noise", "reason"), [(1, None), (1.5, "do not follow"), (0, "no func")])
def test_a_users_series_needs_observations_that_follow_its_density(noise, reason):
    model = {
        "first_state": lambda rng, count: rng.normal(size=count),
        "transition": lambda rng, states, step: rng.normal(states),
        "observation_log_density": lambda seen, states, step: -0.5 * (seen - states) ** 2,
        "observations": [0.3, None, *range(8)],
    } | ({"observation": lambda rng, states, step: rng.normal(states, noise)} if noise else {})
    problem = load_problem(model)
    if reason:
        assert reason in why_not_simulated(problem)
    else:
        seen = simulator(problem).case(0).problem.model.observations
        assert np.flatnonzero(np.isnan(seen)).tolist() == [1]
