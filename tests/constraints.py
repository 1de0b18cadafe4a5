"""Models made of constraints."""

from itertools import combinations

import numpy as np

from harness.problems.discrete.model import markov_network
from harness.problems.discrete.problem import pose


def posed(cardinality, scopes, tables, **question):
    names = [f"x{index}" for index in range(len(cardinality))]
    states = [list(map(str, range(count))) for count in cardinality]
    return pose(markov_network("constraints", names, states, scopes, tables), **question)


def colouring(count, colours, edges):
    return posed([colours] * count, edges, [1 - np.eye(colours)] * len(edges))


def pigeons(count, holes):
    """All must differ: impossible with too few holes, which no single factor shows."""
    return colouring(count, holes, list(combinations(range(count), 2)))


def planted_colouring(count, colours, edges, seed=0):
    pairs = [(a, b) for a, b in combinations(range(count), 2) if (a - b) % colours]
    return colouring(
        count, colours, np.random.default_rng(seed).permutation(pairs)[:edges].tolist()
    )


def planted_formula(count, clauses, seed=0, **question):
    """Random clauses of three literals, all of which one assignment satisfies."""
    rng = np.random.default_rng(seed)
    planted, scopes, tables = rng.integers(2, size=count), [], np.ones((clauses, 8))
    for table in tables:
        scopes.append(rng.choice(count, 3, replace=False).tolist())
        table[planted[scopes[-1]] @ [4, 2, 1] ^ rng.integers(1, 8)] = 0
    return posed([2] * count, scopes, list(tables.reshape(-1, 2, 2, 2)), **question)
