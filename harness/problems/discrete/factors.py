"""A factor graph as flat arrays, which kernels take as they are."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harness.estimate import Flags, Floats, Integers


def starts_of(sizes: ArrayLike) -> Integers:
    """Return where each of some consecutive runs starts, and then where the last one ends."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def owners_of(starts: Integers) -> Integers:
    """Return the run that each item belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def gather_runs(starts: Integers, runs: Integers) -> tuple[Integers, Integers]:
    """Return the items of these runs, one run after another, and whose place in `runs` each has."""
    gathered = starts_of(starts[runs + 1] - starts[runs])
    places = owners_of(gathered)
    return np.arange(gathered[-1]) + (starts[runs] - gathered[:-1])[places], places


def starts_by(owners: Integers, count: int) -> Integers:
    """Undo `owners_of`, for that many runs."""
    return starts_of(np.bincount(owners, minlength=count))


class Factors(NamedTuple):
    """V variables, F factors, A arcs (a variable's place in a scope) and T table entries.

    In a table, the last variable of the scope changes fastest. A zero is minus infinity.
    """

    cardinality: Integers  # (V,)
    first_arc: Integers  # (F + 1,) into scope
    scope: Integers  # (A,) the variable of each arc
    first_entry: Integers  # (F + 1,) into log_table
    log_table: Floats  # (T,)

    @property
    def variable_count(self) -> int:
        return len(self.cardinality)

    @property
    def factor_count(self) -> int:
        return len(self.first_arc) - 1

    def scope_of(self, factor: int) -> Integers:
        return self.scope[self.first_arc[factor] : self.first_arc[factor + 1]]

    def log_table_of(self, factor: int) -> Floats:
        """Return a view of the table, with an axis for each variable of the scope."""
        entries = self.log_table[self.first_entry[factor] : self.first_entry[factor + 1]]
        return entries.reshape(self.cardinality[self.scope_of(factor)])

    def log_maxima(self) -> Floats:
        return np.maximum.reduceat(self.log_table, self.first_entry[:-1])

    def log_minima(self) -> Floats:
        return np.minimum.reduceat(self.log_table, self.first_entry[:-1])

    def is_soft(self) -> Flags:
        """Flag the factors that do more than forbid: their positive entries are not all equal."""
        positive = np.where(self.log_table == -np.inf, np.inf, self.log_table)
        return np.minimum.reduceat(positive, self.first_entry[:-1]) < self.log_maxima()

    def singles(self, log_table: Floats) -> "Factors":
        """Return a factor on each of the same variables alone, from an entry for each state."""
        each = np.arange(self.variable_count + 1)
        return Factors(self.cardinality, each, each[:-1], starts_of(self.cardinality), log_table)

    def strides(self) -> Integers:
        """Return, for each arc, the table entries between two states of its variable."""
        strides = np.ones(len(self.scope), np.int64)
        to_end = self.first_arc[owners_of(self.first_arc) + 1] - np.arange(len(self.scope))
        for distance in range(2, to_end.max(initial=0) + 1):
            arcs = np.flatnonzero(to_end == distance)
            strides[arcs] = strides[arcs + 1] * self.cardinality[self.scope[arcs + 1]]
        return strides

    def arcs_by_variable(self) -> tuple[Integers, Integers]:
        """Return starts (V + 1,) into a list (A,) of the arcs, grouped by their variable."""
        degrees = np.bincount(self.scope, minlength=self.variable_count)
        return starts_of(degrees), np.argsort(self.scope, kind="stable")

    def log_value(self, assignment: Integers) -> float:
        """Return ln of the product of all the factors."""
        entries = self.first_entry[:-1].copy()
        np.add.at(entries, owners_of(self.first_arc), assignment[self.scope] * self.strides())
        return float(self.log_table[entries].sum())

    def joined(self, other: "Factors") -> "Factors":
        """Return these factors and then the other's, which are over the same variables."""
        return Factors(
            self.cardinality,
            np.concatenate((self.first_arc, other.first_arc[1:] + self.first_arc[-1])),
            np.concatenate((self.scope, other.scope)),
            np.concatenate((self.first_entry, other.first_entry[1:] + self.first_entry[-1])),
            np.concatenate((self.log_table, other.log_table)),
        )

    def subset(self, kept: ArrayLike) -> "Factors":
        """Return the factors whose flag is set, over the same variables."""
        flags = np.asarray(kept, bool)
        arcs, entries = np.diff(self.first_arc), np.diff(self.first_entry)
        return Factors(
            self.cardinality,
            starts_of(arcs[flags]),
            self.scope[np.repeat(flags, arcs)],
            starts_of(entries[flags]),
            self.log_table[np.repeat(flags, entries)],
        )

    def sliced(self, states: Integers) -> "Factors":
        """Fix each variable whose state is not -1, and renumber the rest in their order.

        Every factor keeps its place, so some may be left with an empty scope and one entry.
        """
        is_free = states < 0
        if is_free.all():
            return self
        factor_of_arc, strides = owners_of(self.first_arc), self.strides()
        free_arc = is_free[self.scope]
        scope = self.scope[free_arc]
        first_arc = starts_by(factor_of_arc[free_arc], self.factor_count)
        sizes = np.ones(self.factor_count, np.int64)
        np.multiply.at(sizes, factor_of_arc[free_arc], self.cardinality[scope])
        base = self.first_entry[:-1].copy()
        np.add.at(base, factor_of_arc, np.maximum(states, 0)[self.scope] * strides)

        # Each kept entry's digits, last variable first, say where it stood in the old table.
        first_entry = starts_of(sizes)
        factor = owners_of(first_entry)
        source = base[factor]
        rest = np.arange(first_entry[-1]) - first_entry[factor]
        was_cut = np.diff(first_arc) < np.diff(self.first_arc)
        source += np.where(was_cut[factor], 0, rest)
        entries = np.flatnonzero(was_cut[factor] & (rest > 0))
        rest, arc = rest[entries], first_arc[factor[entries] + 1] - 1
        old_strides = strides[free_arc]
        while len(entries):
            rest, digit = np.divmod(rest, self.cardinality[scope[arc]])
            source[entries] += digit * old_strides[arc]
            entries, arc, rest = entries[rest > 0], arc[rest > 0] - 1, rest[rest > 0]
        renumbered = np.cumsum(is_free) - 1
        return Factors(
            self.cardinality[is_free],
            first_arc,
            renumbered[scope],
            first_entry,
            self.log_table[source],
        )


def pack_factors(
    cardinality: ArrayLike, scopes: Sequence[Sequence[int]], log_tables: Iterable[ArrayLike]
) -> Factors:
    flat = [np.asarray(table, np.float64).ravel() for table in log_tables]
    return Factors(
        np.asarray(cardinality, np.int64),
        starts_of([len(scope) for scope in scopes]),
        np.fromiter(chain.from_iterable(scopes), np.int64),
        starts_of([len(table) for table in flat]),
        np.concatenate([np.empty(0), *flat]),
    )


def log_of(potentials: ArrayLike) -> Floats:
    """Return logs, with minus infinity for a zero and no warning about it."""
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(potentials, np.float64))
