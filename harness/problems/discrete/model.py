"""Bayesian and Markov networks in one representation, and the checks that let a model in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.digest import digest_of
from harness.problems.discrete.factors import (
    Factors,
    log_of,
    owners_of,
    pack_factors,
    starts_of,
)
from harness.problems.names import Names

# Three thirds written as 0.33 miss 1 by this much, and rounding hardly gets coarser.
ROW_SUM_TOLERANCE = 0.01 + 1e-9
HASHED_DECIMALS = 9  # of a log potential; processors differ in the last bits of a log


@dataclass(frozen=True, eq=False)
class DiscreteModel:
    """In a Bayesian network, factor i is variable i's table, and that variable ends its scope."""

    name: str
    variables: tuple[str, ...]
    states: tuple[tuple[str, ...], ...]
    factors: Factors
    order: Integers | None = None  # (V,) parents before children; None in a Markov network
    source: Path | None = None  # the file that it came from, where a solution may lie beside it
    picture: Floats | None = None  # see Outline
    # The last variables may be auxiliary. Each is a link in the chain of this noisy-MAX node.
    owners: tuple[int, ...] = ()

    @property
    def is_directed(self) -> bool:
        return self.order is not None

    @property
    def own_count(self) -> int:
        """How many variables users know of: all but the auxiliary ones."""
        return len(self.variables) - len(self.owners)

    def lacks_tables(self, purpose: str) -> str | None:
        """Say why something that needs a table for each variable cannot be done, if so."""
        if not self.owners:
            return None
        return (
            f"{purpose} needs every table in full, and those of the noisy-MAX nodes of "
            f"{self.name}, such as {self.variables[self.owners[0]]!r}, are too large to write out"
        )

    @cached_property
    def names(self) -> Names:
        return Names(self.variables[: self.own_count], self.name, "variable")

    def state_names(self, variable: int) -> Names:
        return Names(self.states[variable], f"variable {self.variables[variable]!r}", "state")

    @cached_property
    def digest(self) -> str:
        # Adding zero turns -0.0, which has other bits, into 0.0.
        rounded = self.factors._replace(log_table=self.factors.log_table.round(HASHED_DECIMALS) + 0)
        return self._digest_with(rounded)

    @cached_property
    def unrounded_digest(self) -> str:
        return self._digest_with(self.factors)

    def _digest_with(self, factors: Factors) -> str:
        return digest_of(self.variables, self.states, self.is_directed, *factors)


class TableError(InputError):
    """A fault in one factor. A reader can add the line where that factor stands."""

    def __init__(self, message: str, factor: int = -1) -> None:
        super().__init__(message)
        self.factor = factor


def sums_to_one(table: Floats) -> bool:
    """Does each row, along the last axis, miss 1 by no more than rounding?"""
    return bool((np.abs(table.sum(axis=-1) - 1) <= ROW_SUM_TOLERANCE).all())


def markov_network(
    name: str,
    variables: Sequence[str],
    states: Sequence[Sequence[str]],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[ArrayLike],
) -> DiscreteModel:
    """Check and pack potentials, in which the last variable of a scope changes fastest."""
    factors = _checked_potentials(variables, states, scopes, tables)
    factors = factors._replace(log_table=log_of(factors.log_table))
    return DiscreteModel(name, tuple(variables), tuple(map(tuple, states)), factors)


def bayesian_network(
    name: str,
    variables: Sequence[str],
    states: Sequence[Sequence[str]],
    parents: Sequence[Sequence[int]],
    tables: Sequence[ArrayLike],
) -> DiscreteModel:
    """Check and pack a table for each variable: a row for each state of its parents, last fastest.

    Rows that miss 1 only by rounding are normalised.
    """
    scopes = [(*group, child) for child, group in enumerate(parents)]
    factors = _checked_potentials(variables, states, scopes, tables)
    order = _parents_first(variables, parents)
    first_row = starts_of(np.diff(factors.first_entry) // factors.cardinality)
    child_of_row = owners_of(first_row)
    widths = factors.cardinality[child_of_row]
    sums = np.add.reduceat(factors.log_table, starts_of(widths)[:-1])
    for row in np.flatnonzero(np.abs(sums - 1) > ROW_SUM_TOLERANCE)[:1]:
        child = int(child_of_row[row])
        group = list(parents[child])
        seen = np.unravel_index(row - first_row[child], factors.cardinality[group])
        given = ", ".join(
            f"{variables[parent]} = {states[parent][state]}"
            for parent, state in zip(group, seen, strict=True)
        )
        raise TableError(
            f"the probabilities of {variables[child]!r}{' given ' if given else ''}{given} "
            f"sum to {sums[row]:.6g}, not 1.",
            child,
        )
    factors = factors._replace(log_table=log_of(factors.log_table / np.repeat(sums, widths)))
    return DiscreteModel(name, tuple(variables), tuple(map(tuple, states)), factors, order)


def _checked_potentials(
    variables: Sequence[str],
    states: Sequence[Sequence[str]],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[ArrayLike],
) -> Factors:
    """Return the factors with their tables not yet in logs."""
    _check_names(variables, states)
    cardinality = [len(names) for names in states]
    factors = pack_factors(cardinality, scopes, tables)

    def fault(factor: int, what: str) -> TableError:
        over = ", ".join(repr(variables[variable]) for variable in scopes[factor])
        return TableError(f"the table over {over or 'no variable'} {what}.", factor)

    sizes = np.diff(factors.first_entry).tolist()
    for factor, (scope, size) in enumerate(zip(scopes, sizes, strict=True)):
        if len(set(scope)) < len(scope):
            raise fault(factor, "names a variable twice")
        if size != (needed := prod([cardinality[variable] for variable in scope])):
            raise fault(factor, f"has {size} entries, but needs {needed}")
    entries = factors.log_table
    for entry in np.flatnonzero(~(np.isfinite(entries) & (entries >= 0)))[:1]:
        factor = int(np.searchsorted(factors.first_entry, entry, "right")) - 1
        raise fault(factor, f"holds {entries[entry]}, but entries must be finite and not negative")
    return factors


def _check_names(variables: Sequence[str], states: Sequence[Sequence[str]]) -> None:
    if not variables:
        raise InputError("the model has no variables.")
    if len(set(variables)) < len(variables):
        raise InputError(f"two variables are named {Counter(variables).most_common(1)[0][0]!r}.")
    for variable, names in zip(variables, states, strict=True):
        if not names:
            raise InputError(f"variable {variable!r} has no states.")
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise InputError(f"variable {variable!r} has two states named {repeated!r}.")


def _parents_first(variables: Sequence[str], parents: Sequence[Sequence[int]]) -> Integers:
    try:
        return np.fromiter(TopologicalSorter(dict(enumerate(parents))).static_order(), np.int64)
    except CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(variables[variable] for variable in cycle)
        raise TableError(
            f"the arcs form a cycle, so this is no Bayesian network: {path}.", cycle[0]
        ) from None
