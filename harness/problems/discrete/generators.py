"""Seeded families of models. Each is built from whole arrays, so size costs little time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.discrete.factors import Factors, log_of, starts_of
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.uai import numbered
from harness.problems.limits import MOST_SCOPE, MOST_STATES, MOST_TABLE_ENTRIES, MOST_VARIABLES
from harness.problems.numbers import Count, Whole

Strength = Annotated[float, Field(ge=-1e6, le=1e6)]
Spread = Annotated[float, Field(ge=0, le=1e6)]
Noise = Annotated[float, Field(gt=0, lt=0.5)]
Degree = Annotated[Whole, Field(lt=MOST_SCOPE)]

SPINS = np.array([-1.0, 1.0])
SPIN_STATES = ("down", "up")


def ising(
    size: Count = 8, coupling: Strength = 0.5, field: Spread = 0.1, seed: Whole = 0
) -> DiscreteModel:
    """Ising grid with one coupling throughout, and random fields."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    fields = rng.uniform(-field, field, size * size)
    return _spin_grid("ising", size, fields, edges, np.full(len(edges), coupling))


def spin_glass(
    size: Count = 8, coupling: Strength = 1.0, field: Spread = 0.0, seed: Whole = 0
) -> DiscreteModel:
    """±J spin glass on a grid. With no field, every marginal is one half."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    couplings = coupling * rng.choice(SPINS, len(edges))
    return _spin_grid("spin-glass", size, rng.uniform(-field, field, size * size), edges, couplings)


def potts(
    size: Count = 8,
    states: Count = 3,
    coupling: Strength = 0.5,
    field: Spread = 0.1,
    seed: Whole = 0,
) -> DiscreteModel:
    """Potts grid that rewards equal neighbours, with random fields."""
    edges, rng = _grid_edges(size, states), np.random.default_rng(seed)
    fields = rng.uniform(-field, field, (size * size, states))
    tables = np.tile(coupling * np.eye(states), (len(edges), 1, 1))
    return _markov("potts", _grid_names(size), numbered(states), fields, edges, tables)


def denoising(
    size: Count = 32, noise: Noise = 0.1, coupling: Strength = 0.8, seed: Whole = 0
) -> DiscreteModel:
    """Ising prior over a generated black and white image, given a copy with flipped pixels."""
    edges, rng = _grid_edges(size, 2), np.random.default_rng(seed)
    y, x = (np.indices((size, size)) + 0.5) / size
    radius = np.hypot(x - 0.36, y - 0.38)
    is_white = ((radius > 0.13) & (radius < 0.29)) | ((x + y > 1.25) & (np.maximum(x, y) < 0.92))
    seen = is_white ^ (rng.random((size, size)) < noise)
    likelihoods = np.where(seen.reshape(-1, 1) == [False, True], 1 - noise, noise)
    tables = np.tile(coupling * np.outer(SPINS, SPINS), (len(edges), 1, 1))
    model = _markov(
        "denoising", _grid_names(size), ("black", "white"), np.log(likelihoods), edges, tables
    )
    return replace(model, picture=seen.astype(np.float64))


def random_tree(
    size: Count = 50,
    states: Count = 3,
    coupling: Spread = 1.0,
    field: Spread = 0.5,
    seed: Whole = 0,
) -> DiscreteModel:
    """Markov tree with normal log potentials, on which belief propagation is exact."""
    _check_size(size, states, size * states * (states + 1))
    rng, later = np.random.default_rng(seed), np.arange(1, size)
    edges = np.column_stack((rng.integers(later), later))
    fields = rng.normal(0, field, (size, states))
    tables = rng.normal(0, coupling, (size - 1, states, states))
    return _markov("random-tree", _names(size), numbered(states), fields, edges, tables)


def ldpc(
    size: Count = 48,
    checks_per_bit: Count = 3,
    bits_per_check: Annotated[Degree, Field(ge=2)] = 6,
    noise: Noise = 0.05,
    seed: Whole = 0,
) -> DiscreteModel:
    """Decoding a regular LDPC code, whose all-zero word came through a channel that flips bits."""
    if size % bits_per_check:
        raise InputError(f"ldpc: size must be a multiple of bits_per_check, {bits_per_check}.")
    checks = size // bits_per_check * checks_per_bit
    _check_size(size, 2, 2 * size + checks * 2**bits_per_check)
    rng = np.random.default_rng(seed)
    # Each band of checks covers every bit once, so no check holds a bit twice.
    bands = rng.permuted(np.tile(np.arange(size), (checks_per_bit, 1)), axis=1)
    received = rng.random((size, 1)) < noise
    likelihoods = np.where(received == [False, True], 1 - noise, noise)
    is_even = np.bitwise_count(np.arange(2**bits_per_check)) % 2 == 0
    scopes, tables = bands.reshape(checks, -1), np.tile(log_of(is_even), (checks, 1))
    return _markov("ldpc", _names(size), numbered(2), np.log(likelihoods), scopes, tables)


def random_network(
    size: Count = 100,
    states: Count = 2,
    parents: Degree = 2,
    width: Annotated[Count, Field(le=MOST_VARIABLES)] = 8,
    concentration: Annotated[float, Field(ge=0.05, le=1e6)] = 1.0,
    seed: Whole = 0,
) -> DiscreteModel:
    """Bayesian network with Dirichlet rows, whose treewidth is at most `width`."""
    if parents > width:
        raise InputError(f"random-network: {parents} parents need a width of at least {parents}.")
    _check_size(size, states, size * states ** (parents + 1))
    rng, children = np.random.default_rng(seed), np.arange(size)
    # Parents lie among the `width` variables before their child, which bounds the treewidth.
    # Sorted draws with repeats, each moved up by its rank, are distinct.
    slack = np.maximum(np.minimum(children, width) - parents, 0)[:, None]
    lags = np.sort(rng.integers(slack + 1, size=(size, parents))) + np.arange(1, parents + 1)
    families = np.column_stack((children[:, None] - lags[:, ::-1], children))
    arity = (families >= 0).sum(axis=1)
    first_entry = starts_of(states**arity)
    rows = rng.dirichlet(np.full(states, concentration), first_entry[-1] // states)
    factors = Factors(
        np.full(size, states),
        starts_of(arity),
        families[families >= 0],
        first_entry,
        log_of(rows).ravel(),
    )
    return DiscreteModel(
        "random-network", _names(size), (numbered(states),) * size, factors, children
    )


GENERATORS: dict[str, Callable[..., DiscreteModel]] = {
    "ising": ising,
    "potts": potts,
    "spin-glass": spin_glass,
    "denoising": denoising,
    "random-tree": random_tree,
    "ldpc": ldpc,
    "random-network": random_network,
}


def _check_size(variables: int, states: int, entries: int) -> None:
    for count, most, what in (
        (variables, MOST_VARIABLES, "variables"),
        (variables * states, MOST_STATES, "states"),
        (entries, MOST_TABLE_ENTRIES, "table entries"),
    ):
        if count > most:
            raise InputError(f"a model of that size is past the limit of {most:,} {what}.")


def _names(size: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(size))


def _grid_names(size: int) -> tuple[str, ...]:
    return tuple(f"x{row}_{column}" for row in range(size) for column in range(size))


def _grid_edges(size: int, states: int) -> Integers:
    _check_size(size * size, states, size * size * states * (2 * states + 1))
    cells = np.arange(size * size).reshape(size, size)
    left, upper = cells[:, :-1].reshape(-1, 1), cells[:-1].reshape(-1, 1)
    return np.concatenate((np.hstack((left, left + 1)), np.hstack((upper, upper + size))))


def _spin_grid(
    name: str, size: int, fields: Floats, edges: Integers, couplings: Floats
) -> DiscreteModel:
    tables = np.multiply.outer(couplings, np.outer(SPINS, SPINS))
    return _markov(name, _grid_names(size), SPIN_STATES, np.outer(fields, SPINS), edges, tables)


def _markov(
    name: str,
    variables: tuple[str, ...],
    states: Sequence[str],
    log_fields: Floats,  # (V, states)
    scopes: Integers,  # (F, arity)
    log_tables: Floats,  # (F, ...)
) -> DiscreteModel:
    size = len(variables)
    arity = np.repeat([1, scopes.shape[1]], [size, len(scopes)])
    factors = Factors(
        np.full(size, len(states)),
        starts_of(arity),
        np.concatenate((np.arange(size), scopes.ravel())),
        starts_of(len(states) ** arity),
        np.concatenate((log_fields.ravel(), log_tables.ravel())),
    )
    return DiscreteModel(name, variables, (tuple(states),) * size, factors)
