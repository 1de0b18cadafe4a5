"""Markov networks of a chosen shape, given by their log tables."""

import numpy as np

from harness.problems.discrete.factors import pack_factors
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import pose


def problem_of(cardinality, scopes, log_tables, **question):
    names = tuple(map(str, range(len(cardinality))))
    states = tuple(tuple(map(str, range(count))) for count in cardinality)
    factors = pack_factors(cardinality, scopes, log_tables)
    return pose(DiscreteModel("made", names, states, factors), **question)


def random_tables(cardinality, scopes, spread=1.0, seed=0, **question):
    rng, cardinality = np.random.default_rng(seed), np.asarray(cardinality)
    tables = [spread * rng.normal(size=cardinality[list(scope)]) for scope in scopes]
    return problem_of(cardinality, scopes, tables, **question)


def grid(rows, columns, **tables):
    """The variables are numbered at random, so that their order gives nothing away."""
    cell = np.random.default_rng(0).permutation(rows * columns).reshape(rows, columns)
    across = zip(cell[:, :-1].flat, cell[:, 1:].flat, strict=True)
    down = zip(cell[:-1].flat, cell[1:].flat, strict=True)
    return random_tables([2] * cell.size, [*across, *down], **tables)


def factor_tree(seed, size=8, **tables):
    """A tree of factors over one to three variables, with variables and factors in any order."""
    rng = np.random.default_rng(seed)
    name, scopes, used = rng.permutation(size), [], 1
    while used < size:
        new = range(used, min(size, used + rng.integers(1, 3)))
        scopes += [rng.permutation(name[[rng.integers(used), *new]]), name[[used]]]
        used += len(new)
    scopes = [scopes[index] for index in rng.permutation(len(scopes))]
    return random_tables(rng.integers(2, 4, size), scopes, seed=seed, **tables)


def odd_ring(**question):
    """Neighbours must differ, which is impossible, though every state is arc consistent."""
    differ = [[-np.inf, 0], [0, -np.inf]]
    return problem_of([2] * 3, [(0, 1), (1, 2), (2, 0)], [differ] * 3, **question)
