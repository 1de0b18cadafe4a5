"""Gathers the variables and tables that a reader finds, by name, into a Bayesian network."""

from collections.abc import Callable, Sequence
from math import prod

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, TableError, bayesian_network
from harness.problems.limits import MOST_SCOPE, MOST_TABLE_ENTRIES


class NetworkBuilder:
    """A `place` is whatever the reader's `fault` turns into a line of the file."""

    def __init__(self, fault: Callable[[int, str], InputError]) -> None:
        self._fault = fault
        self._states: dict[str, dict[str, int]] = {}
        self._declared_at: dict[str, int] = {}
        self._tables: dict[str, tuple[Sequence[str], Floats, int]] = {}
        self._entries = 0

    def declare(self, place: int, variable: str, states: Sequence[str]) -> None:
        numbered = {state: number for number, state in enumerate(states)}
        if variable in self._states:
            raise self._fault(place, f"variable {variable!r} is declared twice.")
        if not states:
            raise self._fault(place, f"variable {variable!r} has no states.")
        if len(numbered) < len(states):
            twice = next(state for at, state in enumerate(states) if numbered[state] != at)
            raise self._fault(place, f"variable {variable!r} has two states named {twice!r}.")
        self._states[variable], self._declared_at[variable] = numbered, place

    def unsupported(self, place: int, variable: str, kind: str) -> InputError:
        return self._fault(
            place,
            f"node {variable!r} is of the kind {kind!r}. Only discrete chance nodes with tables "
            "can be read, and leaving it out could change the answers.",
        )

    def is_declared(self, variable: str) -> bool:
        return variable in self._states

    def states_of(self, place: int, variable: str) -> dict[str, int]:
        if variable not in self._states:
            advice = did_you_mean(variable, self._states)
            raise self._fault(place, f"no variable {variable!r} is declared. {advice}")
        return self._states[variable]

    def shape_of(self, place: int, child: str, parents: Sequence[str]) -> list[int]:
        """Return the axes of a table, the child's last, unless it is too large to make."""
        if len(parents) >= MOST_SCOPE:
            limit = f"the limit of {MOST_SCOPE - 1}"
            raise self._fault(place, f"{child!r} has {len(parents)} parents, above {limit}.")
        shape = [len(self.states_of(place, variable)) for variable in (*parents, child)]
        if self._entries + prod(shape) > MOST_TABLE_ENTRIES:
            raise self._fault(
                place,
                f"the table of {child!r} has {prod(shape):,} entries, which takes the model past "
                f"the limit of {MOST_TABLE_ENTRIES:,}.",
            )
        return shape

    def define(self, place: int, child: str, parents: Sequence[str], table: Floats) -> None:
        """Take a table in which the child changes fastest, and then the last parent."""
        needed = prod(self.shape_of(place, child, parents))
        if child in self._tables:
            raise self._fault(place, f"variable {child!r} has a second table.")
        if table.size != needed:
            message = f"the table of {child!r} has {table.size} entries, but needs {needed}."
            raise self._fault(place, message)
        self._entries += needed
        self._tables[child] = parents, table, place

    def build(self, name: str) -> DiscreteModel:
        if not self._states:
            raise self._fault(1, "the file declares no variables.")
        for variable, place in self._declared_at.items():
            if variable not in self._tables:
                message = f"variable {variable!r} has no table. Is the file cut short?"
                raise self._fault(place, message)
        number = {variable: index for index, variable in enumerate(self._states)}
        parents, tables, places = zip(*(self._tables[child] for child in number), strict=True)
        try:
            return bayesian_network(
                name,
                list(number),
                [tuple(states) for states in self._states.values()],
                [[number[parent] for parent in group] for group in parents],
                tables,
            )
        except TableError as error:
            raise self._fault(places[error.factor], str(error)) from None
