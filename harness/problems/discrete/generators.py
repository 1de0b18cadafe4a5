"""Seeded families of models, built a whole array at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.discrete.diagnosis import diagnosis
from harness.problems.discrete.factors import Factors, log_of, starts_of
from harness.problems.discrete.model import DiscreteModel, bayesian_network
from harness.problems.limits import MAX_GENERATED_STATES, MAX_TABLE_ENTRIES, check_size
from harness.problems.numbers import Count, Whole

Strength = Annotated[float, Field(ge=-1e6, le=1e6)]
Chance = Annotated[float, Field(gt=0, le=0.5)]
Concentration = Annotated[float, Field(ge=1e-3, le=1e6)]
Width = Annotated[Count, Field(le=40)]
Attraction = Annotated[float, Field(ge=0, le=100)]
Rank = Annotated[Count, Field(le=3)]  # its truth is an integral over that many dimensions
MAX_PLANAR_COUPLING = 2.5  # at 3, double precision fails on some grids of 40 × 40
SPINS = np.array([-1.0, 1.0])
CHECKS_PER_BIT, BITS_PER_CHECK = 3, 6


def ising(
    size: Count = 10, coupling: Strength = 0.5, field: Strength = 0.1, seed: Whole = 0
) -> DiscreteModel:
    """A size × size grid of spins with one coupling, and normal fields of deviation `field`."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    fields = field * rng.standard_normal(size**2)
    return _spins("ising", _grid_names(size), fields, edges, np.full(len(edges), coupling))


def spin_glass(
    size: Count = 10, coupling: Strength = 1.0, field: Strength = 0.0, seed: Whole = 0
) -> DiscreteModel:
    """A size × size grid of spins whose couplings are ± `coupling` at random."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    couplings = coupling * rng.choice(SPINS, len(edges))
    fields = field * rng.standard_normal(size**2)
    return _spins("spin-glass", _grid_names(size), fields, edges, couplings)


def planar_glass(
    size: Count = 40, coupling: Strength = 1.0, field: Strength = 1.0, seed: Whole = 0
) -> DiscreteModel:
    """A size × size spin glass with fields only on its border, whose truth is a Pfaffian."""
    if abs(coupling) > MAX_PLANAR_COUPLING:
        raise InputError(
            f"planar-glass, parameter coupling={coupling:g}: beyond ±{MAX_PLANAR_COUPLING:g}, "
            "rounding spoils its truth. Use a weaker coupling, or else `spin-glass`."
        )
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    couplings = coupling * rng.choice(SPINS, len(edges))
    fields = field * rng.standard_normal((size, size))
    fields[1:-1, 1:-1] = 0
    return _spins("planar-glass", _grid_names(size), fields.ravel(), edges, couplings)


def dense_spins(
    size: Count = 100,
    rank: Rank = 2,
    coupling: Attraction = 1.5,
    field: Strength = 0.1,
    seed: Whole = 0,
) -> DiscreteModel:
    """`size` fully connected spins with couplings of low `rank`, whose truth is an integral.

    It is Hopfield's model with normal patterns. A `coupling` above 1 gives it several modes.
    """
    edges, rng = _all_pairs(size, 2), np.random.default_rng(seed)
    patterns = rng.standard_normal((size, rank))
    couplings = coupling / size * patterns[edges].prod(axis=1).sum(axis=1)
    fields = field * rng.standard_normal(size)
    return _spins("dense-spins", _numbered(size, "x"), fields, edges, couplings)


def dense_potts(
    size: Count = 100,
    states: Count = 3,
    coupling: Strength = 3.0,
    field: Strength = 0.1,
    seed: Whole = 0,
) -> DiscreteModel:
    """`size` variables, each equal pair gaining coupling / size, whose truth is a sum of counts."""
    edges, rng = _all_pairs(size, states), np.random.default_rng(seed)
    unary = field * rng.standard_normal((size, states))
    pairwise = np.tile(coupling / size * np.eye(states).ravel(), (len(edges), 1))
    return _markov("dense-potts", _numbered(size, "x"), _numbered(states), unary, edges, pairwise)


def denoising(
    size: Count = 48, noise: Chance = 0.15, coupling: Strength = 0.8, seed: Whole = 0
) -> DiscreteModel:
    """A picture of discs with a share `noise` of its pixels flipped, under a smoothing prior."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    points, picture = np.indices((size, size)).T / size, np.zeros((size, size), bool)
    for centre, radius in zip(rng.uniform(0.2, 0.8, (4, 2)), (0.3, 0.25, 0.2, 0.15), strict=True):
        picture ^= np.linalg.norm(points - centre, axis=2) < radius
    picture ^= rng.random(picture.shape) < noise
    fields = np.where(picture, 0.5, -0.5).ravel() * np.log((1 - noise) / noise)
    model = _spins("denoising", _grid_names(size), fields, edges, np.full(len(edges), coupling))
    return replace(model, picture=picture.astype(np.float64))


def potts(
    size: Count = 10,
    states: Count = 3,
    coupling: Strength = 0.5,
    field: Strength = 0.1,
    seed: Whole = 0,
) -> DiscreteModel:
    """A size × size grid in which equal neighbours gain `coupling`, with normal fields."""
    edges, rng = _grid_edges(size, states), np.random.default_rng(seed)
    unary = field * rng.standard_normal((size**2, states))
    pairwise = np.tile(coupling * np.eye(states).ravel(), (len(edges), 1))
    return _markov("potts", _grid_names(size), _numbered(states), unary, edges, pairwise)


def random_tree(
    size: Count = 50, states: Count = 3, coupling: Strength = 1.0, seed: Whole = 0
) -> DiscreteModel:
    """A Markov tree of `size` variables, with normal log potentials of deviation `coupling`."""
    _check_size(size, states, size * states * (states + 1))
    rng, children = np.random.default_rng(seed), np.arange(1, size)
    edges = np.column_stack((rng.integers(children), children))
    unary = rng.standard_normal((size, states))
    pairwise = coupling * rng.standard_normal((size - 1, states**2))
    return _markov("random-tree", _numbered(size, "x"), _numbered(states), unary, edges, pairwise)


def ldpc(size: Count = 48, noise: Chance = 0.05, seed: Whole = 0) -> DiscreteModel:
    """Decoding `size` bits of a (3, 6) parity-check code, each flipped with chance `noise`."""
    if size % BITS_PER_CHECK:
        raise InputError(f"ldpc, parameter size={size}: must be a multiple of {BITS_PER_CHECK}.")
    _check_size(size, 2, size * (2 + CHECKS_PER_BIT * 2**BITS_PER_CHECK // BITS_PER_CHECK))
    rng = np.random.default_rng(seed)
    checks = np.reshape(
        [rng.permutation(size) for _ in range(CHECKS_PER_BIT)], (-1, BITS_PER_CHECK)
    )
    # A random word and its parities, since the word of zeros would favour a lazy decoder.
    sent = rng.integers(2, size=size)
    received = sent ^ (rng.random(size) < noise)
    unary = np.log(np.where(received[:, None] == np.arange(2), 1 - noise, noise))
    parities = np.bitwise_count(np.arange(2**BITS_PER_CHECK)) % 2
    tables = log_of(parities == sent[checks].sum(axis=1, keepdims=True) % 2)
    return _markov("ldpc", _numbered(size, "bit"), _numbered(2), unary, checks, tables)


def random_network(
    size: Count = 50,
    states: Count = 2,
    parents: Width = 2,
    width: Width = 5,
    concentration: Concentration = 1.0,
    seed: Whole = 0,
) -> DiscreteModel:
    """A Bayesian network whose variables take their parents from the `width` before them.

    Its rows are Dirichlet draws. A `concentration` well under 1 makes them nearly deterministic.
    """
    _check_size(size, states, size * states ** (min(parents, width) + 1))
    rng = np.random.default_rng(seed)
    picks = np.arange(size)[:, None] - 1 - rng.random((size, width)).argsort(axis=1)[:, :parents]
    groups = [sorted(parent for parent in row if parent >= 0) for row in picks.tolist()]
    first_row = starts_of([states ** len(group) for group in groups])
    tables = np.split(rng.dirichlet(np.full(states, concentration), first_row[-1]), first_row[1:-1])
    names = _numbered(size, "x"), [_numbered(states)] * size
    return bayesian_network("random-network", *names, groups, tables)


def _check_size(variables: int, states: int, entries: int) -> None:
    check_size("the model", variables * states, "states over all variables", MAX_GENERATED_STATES)
    check_size("the model", entries, "table entries", MAX_TABLE_ENTRIES)


def _numbered(count: int, prefix: str = "") -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))


def _grid_names(size: int) -> tuple[str, ...]:
    return tuple(f"x{row}_{column}" for row in range(size) for column in range(size))


def _grid_edges(size: int, states: int) -> Integers:
    _check_size(size**2, states, size**2 * states * (2 * states + 1))
    sites = np.arange(size**2).reshape(size, size)
    across, down = np.dstack((sites[:, :-1], sites[:, 1:])), np.dstack((sites[:-1], sites[1:]))
    return np.concatenate((across.reshape(-1, 2), down.reshape(-1, 2)))


def _all_pairs(size: int, states: int) -> Integers:
    _check_size(size, states, size * states + size * (size - 1) // 2 * states**2)
    return np.column_stack(np.triu_indices(size, 1))


def _spins(
    name: str, variables: tuple[str, ...], fields: Floats, edges: Integers, couplings: Floats
) -> DiscreteModel:
    unary, pairwise = np.outer(fields, SPINS), np.outer(couplings, np.outer(SPINS, SPINS))
    return _markov(name, variables, ("down", "up"), unary, edges, pairwise)


def _markov(
    name: str,
    variables: tuple[str, ...],
    states: Sequence[str],
    unary: Floats,
    scopes: Integers,
    log_tables: Floats,
) -> DiscreteModel:
    """Take log tables for each variable, and for each row of scopes."""
    counts = len(variables), len(scopes)
    factors = Factors(
        cardinality=np.full(len(variables), len(states)),
        first_arc=starts_of(np.repeat((1, scopes.shape[1]), counts)),
        scope=np.append(np.arange(len(variables)), scopes),
        first_entry=starts_of(np.repeat((len(states), log_tables.shape[1]), counts)),
        log_table=np.append(unary, log_tables),
    )
    return DiscreteModel(name, variables, (tuple(states),) * len(variables), factors)


GENERATORS = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(ising, potts, spin_glass, denoising, random_tree, ldpc, random_network),
        *(planar_glass, dense_spins, dense_potts, diagnosis),
    )
}
