"""Gathers the variables and tables that a reader finds, by name, into a Bayesian network."""

import logging
import re
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, TableError
from harness.problems.discrete.noisy_max import NoisyMax, noisy_network
from harness.problems.formats.text import plain_stem
from harness.problems.limits import MAX_SCOPE, MAX_STATES, MAX_TABLE_ENTRIES

MAX_FINDINGS_SHOWN = 10
_OBSERVED = re.compile(r'"?observed\b[\s="]*+([^"]+)', re.IGNORECASE)


class NetworkBuilder:
    """A `place` is whatever the reader's `fault` turns into a line of the file."""

    def __init__(self, path: Path, fault: Callable[[int, str], InputError]) -> None:
        self._path, self._fault = path, fault
        self._states: dict[str, dict[str, int]] = {}
        self._declared_at: dict[str, int] = {}
        self._tables: dict[str, tuple[Sequence[str], Floats | NoisyMax, int]] = {}
        self._findings: dict[str, None] = {}
        self._state_count = self._entries = 0

    def check_room(self, place: int, states: int) -> None:
        if self._state_count + states > MAX_STATES:
            message = f"the variables have more states than the limit of {MAX_STATES:,}."
            raise self._fault(place, message)

    def declare(self, place: int, variable: str, states: Sequence[str]) -> None:
        numbered = {state: number for number, state in enumerate(states)}
        if variable in self._states:
            raise self._fault(place, f"variable {variable!r} is declared twice.")
        if not states:
            raise self._fault(place, f"variable {variable!r} has no states.")
        if len(numbered) < len(states):
            twice = next(state for at, state in enumerate(states) if numbered[state] != at)
            raise self._fault(place, f"variable {variable!r} has two states named {twice!r}.")
        self.check_room(place, len(states))
        self._state_count += len(states)
        self._states[variable], self._declared_at[variable] = numbered, place

    def note_evidence(self, variable: str, finding: str) -> None:
        """Keep a finding that the file stores, to tell the user that it is not applied."""
        self._findings[f"{variable}={' '.join(finding.split())}"] = None

    def note_property(self, variable: str, text: str) -> None:
        """JavaBayes stores evidence as the property `observed STATE`."""
        if found := _OBSERVED.match(text.strip()):
            self.note_evidence(variable, found[1])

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
        if len(parents) >= MAX_SCOPE:
            limit = f"the limit of {MAX_SCOPE - 1}"
            raise self._fault(place, f"{child!r} has {len(parents)} parents, above {limit}.")
        shape = [len(self.states_of(place, variable)) for variable in (*parents, child)]
        if self._entries + prod(shape) > MAX_TABLE_ENTRIES:
            raise self._fault(
                place,
                f"the table of {child!r} has {prod(shape):,} entries, which takes the model past "
                f"the limit of {MAX_TABLE_ENTRIES:,}.",
            )
        return shape

    def shaped(self, place: int, child: str, parents: Sequence[str], table: Floats) -> Floats:
        shape = self.shape_of(place, child, parents)
        if table.size != prod(shape):
            message = f"the table of {child!r} has {table.size} entries, but needs {prod(shape)}."
            raise self._fault(place, message)
        return table.reshape(shape)

    def define(
        self, place: int, child: str, parents: Sequence[str], table: Floats | NoisyMax
    ) -> None:
        """Take a table in which the child changes fastest, and then the last parent."""
        if not isinstance(table, NoisyMax):
            table = self.shaped(place, child, parents, table)
        self.define_sized(place, child, parents, table)

    def define_sized(
        self, place: int, child: str, parents: Sequence[str], table: Floats | NoisyMax
    ) -> None:
        """The same, for a table that was made to the size that `shape_of` gave."""
        if child in self._tables:
            raise self._fault(place, f"variable {child!r} has a second table.")
        self._entries += 0 if isinstance(table, NoisyMax) else table.size
        self._tables[child] = parents, table, place

    def build(self) -> DiscreteModel:
        if not self._states:
            raise self._fault(1, "the file declares no variables.")
        for variable, place in self._declared_at.items():
            if variable not in self._tables:
                message = f"variable {variable!r} has no table. Is the file cut short?"
                raise self._fault(place, message)
        number = {variable: index for index, variable in enumerate(self._states)}
        parents, tables, places = zip(*(self._tables[child] for child in number), strict=True)
        try:
            model = noisy_network(
                plain_stem(self._path),
                list(number),
                [tuple(states) for states in self._states.values()],
                [[number[parent] for parent in group] for group in parents],
                tables,
            )
        except TableError as error:
            raise self._fault(places[error.factor], str(error)) from None
        if findings := list(self._findings):
            logging.getLogger(__name__).warning(
                "%s stores evidence, which is not applied: %s%s. To condition on it, give it as "
                "evidence yourself.", self._path.name, ", ".join(findings[:MAX_FINDINGS_SHOWN]),
                ", ..." * (len(findings) > MAX_FINDINGS_SHOWN),
            )  # fmt: skip
        return model
