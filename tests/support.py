"""Small random models, and their answers by brute force."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.random import SeedSequence
from scipy.special import logsumexp

from harness.checking.second_opinion import Check, with_second_opinion
from harness.problems.discrete.model import bayesian_network, markov_network
from harness.problems.discrete.problem import pose
from harness.problems.tasks import MARGINALS
from harness.running.budget import Budget
from harness.running.driver import drive


def public_data(folder):
    """Return a folder of public files, which are not shipped, or skip the test."""
    root = os.environ.get("HARNESS_TEST_DATA")
    if not root or not (Path(root) / folder).is_dir():
        pytest.skip(f"HARNESS_TEST_DATA does not name a folder that holds {folder}/")
    return Path(root) / folder


def answer(method, problem, seed=0, **budget):
    return drive(method, problem, Budget(**budget), SeedSequence(seed))


def checked_answer(method, problem, seed=0, check=Check.INEXACT, **budget):
    """By default the second opinion gets no help from the model's being small."""
    estimate, stream = answer(method, problem, seed, **budget), SeedSequence(seed)
    return with_second_opinion(estimate, method, problem, Budget(**budget), stream, check)


def random_model(rng, *, directed, size=6, zeros=0.0, min_states=1, max_states=3):
    """Variables are declared out of order, with unequal numbers of states."""
    cardinality = rng.integers(min_states, max_states + 1, size)
    variables = [f"x{index}" for index in range(size)]
    states = [[f"s{state}" for state in range(count)] for count in cardinality]
    witness = rng.integers(cardinality)

    def table(scope):
        entries = rng.gamma(1.0, size=cardinality[scope]) + 0.02
        is_zero = rng.random(entries.shape) < zeros
        is_zero[(..., witness[scope[-1]]) if directed else tuple(witness[scope])] = False
        return np.where(is_zero, 0.0, entries)

    if not directed:
        scopes = [list(rng.permutation(size)[: rng.integers(1, 4)]) for _ in range(size + 2)]
        return markov_network("random", variables, states, scopes, list(map(table, scopes)))
    rank = rng.permutation(size)
    parents = [
        list(rng.permutation(np.flatnonzero(rank < rank[child]))[: rng.integers(0, 4)])
        for child in range(size)
    ]
    tables = [table([*group, child]) for child, group in enumerate(parents)]
    tables = [entries / entries.sum(-1, keepdims=True) for entries in tables]
    return bayesian_network("random", variables, states, parents, tables)


def random_problem(seed, *, directed, observed=2, soft=0, task=MARGINALS, **shape):
    """The evidence is always possible."""
    rng = np.random.default_rng(seed)
    model = random_model(rng, directed=directed, **shape)
    assignments, log_values = enumerate_model(pose(model))
    seen = rng.choice(assignments, p=np.exp(log_values - logsumexp(log_values)))
    chosen = rng.permutation(len(seen))
    evidence = {model.variables[v]: model.states[v][seen[v]] for v in chosen[:observed]}
    for v in chosen[observed : observed + soft]:
        evidence[model.variables[v]] = list(rng.uniform(0.1, 2.0, len(model.states[v])))
    return pose(model, evidence, task=task)


def small_problems(directed=None, **fixed):
    """A Hypothesis strategy: with and without zeros, and hard and soft evidence."""
    choices = {
        "directed": st.booleans() if directed is None else st.just(directed),
        "observed": st.integers(0, 2),
        "soft": st.integers(0, 1),
        "zeros": st.sampled_from([0.0, 0.3]),
        "size": st.integers(3, 7),
    } | {name: st.just(value) for name, value in fixed.items()}
    return st.builds(random_problem, st.integers(0, 2**32), **choices)


def enumerate_model(problem):
    """Return every assignment of the free variables and its log value, from the unsliced model."""
    factors = problem.model.factors
    ranges = [
        [problem.evidence[v]] if v in problem.evidence else range(count)
        for v, count in enumerate(factors.cardinality)
    ]
    full = np.array(list(product(*ranges)))
    log_values = np.zeros(len(full))
    for factor in range(factors.factor_count):
        log_values += factors.log_table_of(factor)[tuple(full[:, factors.scope_of(factor)].T)]
    with np.errstate(divide="ignore"):
        for variable, likelihoods in problem.likelihoods.items():
            log_values += np.log(likelihoods)[full[:, variable]]
    return full[:, problem.free], log_values


def brute_force(problem):
    """Return the marginals, in the order of the problem's quantities, and the log evidence."""
    assignments, log_values = enumerate_model(problem)
    log_evidence = logsumexp(log_values)
    posterior = np.exp(log_values - log_evidence)
    marginals = [
        np.bincount(column, posterior, count)
        for column, count in zip(assignments.T, problem.graph.cardinality, strict=True)
    ]
    return np.concatenate([np.empty(0), *marginals]), log_evidence
