"""Dynamic Bayesian networks: two slices, unrolled to Rain[0], Rain[1], ... as a plain network."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.problems.discrete.factors import Factors, gather_runs, starts_of
from harness.problems.discrete.model import DiscreteModel, bayesian_network
from harness.problems.limits import MAX_GENERATED_STATES, MAX_TABLE_ENTRIES, check_size
from harness.problems.names import Names
from harness.problems.numbers import Count

# Rain[3], or pgmpy's ("Rain", 3) as Python prints a tuple or a DynamicNode.
_AT_STEP = re.compile(r"(.+)\[\s*(-?\d+)\s*\]|\((['\"]?)(.+)\3,\s*(-?\d+)\)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class DynamicNetwork:
    name: str
    stems: tuple[str, ...]  # the variables' names without a step
    slices: DiscreteModel  # those at step 0, then at step 1, whose tables all later steps share

    def unrolled_by(self, parameters: Mapping[str, Any]) -> "UnrolledNetwork":
        for other in sorted(parameters.keys() - {"steps"}):
            raise InputError(f"{self.name} has no parameter {other!r}. It takes only 'steps'.")
        if "steps" not in parameters:
            raise InputError(
                f"{self.name} is a dynamic network, so say how many steps to unroll it to: "
                "`--param steps=20`, or `steps: 20` in a config, or parameters={'steps': 20}."
            )
        try:
            return self.unrolled(TypeAdapter(Count).validate_python(given := parameters["steps"]))
        except ValidationError:
            raise InputError(
                f"{self.name}: steps must be a whole number from 1 up, not {given!r}."
            ) from None

    def unrolled(self, steps: int) -> "UnrolledNetwork":
        size, two, order = len(self.stems), self.slices.factors, self.slices.order
        assert order is not None
        states = steps * int(two.cardinality[:size].sum())
        entries = steps * int(two.first_entry[-1] - two.first_entry[size])
        check_size(self.name, states, "states", MAX_GENERATED_STATES, "Give fewer steps.")
        check_size(self.name, entries, "table entries", MAX_TABLE_ENTRIES, "Give fewer steps.")
        step, stem = np.divmod(np.arange(steps * size), size)
        source, shift = stem + size * (step > 0), size * np.maximum(step - 1, 0)
        arcs, owners = gather_runs(two.first_arc, source)
        factors = Factors(
            two.cardinality[source],
            starts_of(np.diff(two.first_arc)[source]),
            two.scope[arcs] + shift[owners],
            starts_of(np.diff(two.first_entry)[source]),
            two.log_table[gather_runs(two.first_entry, source)[0]],
        )
        return UnrolledNetwork(
            self.name,
            at_steps(self.stems, range(steps)),
            self.slices.states[:size] * steps,
            factors,
            np.lexsort((np.argsort(order)[source], step)),
            stems=self.stems,
        )


@dataclass(frozen=True, eq=False)
class UnrolledNetwork(DiscreteModel):
    """Its variables are all those of step 0, then those of step 1, and so on."""

    stems: tuple[str, ...] = ()

    @property
    def steps(self) -> int:
        return len(self.variables) // len(self.stems)

    @cached_property
    def names(self) -> "_NamesByStep":
        return _NamesByStep(self)

    def with_all_steps(self, variables: Iterable[object]) -> list[object]:
        """Among the variables that are asked for, a name with no step stands for every step."""
        spelt: list[object] = []
        for name in variables:
            is_stem = isinstance(name, str) and (name in self.stems or not _AT_STEP.fullmatch(name))
            first = self.names.stems.find(name) if is_stem else None
            spelt += [name] if first is None else self.variables[first :: len(self.stems)]
        return spelt


class _NamesByStep(Names):
    def __init__(self, network: UnrolledNetwork) -> None:
        super().__init__(network.variables, network.name, "variable")
        self.stems = Names(network.stems, network.name, "variable")
        self._size, self._steps = len(network.stems), network.steps

    def find(self, typed: object) -> int:
        name = f"{typed[0]}[{typed[1]}]" if isinstance(typed, tuple) and len(typed) == 2 else typed
        if not (parts := _AT_STEP.fullmatch(str(name).strip())):
            self.stems.find(name)
            raise InputError(f"{self._owner}: say at which step, as in '{name}[0]'.")
        stem, step = self.stems.find(parts[1] or parts[4]), int(parts[2] or parts[5])
        if not 0 <= step < self._steps:
            raise InputError(
                f"{self._owner} has no variable {str(name)!r}: it is unrolled to the steps 0 to "
                f"{self._steps - 1}." + f" Give `steps` of at least {step + 1}." * (step > 0)
            )
        return step * self._size + stem


def at_steps(stems: Sequence[str], steps: range) -> tuple[str, ...]:
    return tuple(f"{stem}[{step}]" for step in steps for stem in stems)


def umbrella(steps: Count = 10) -> DiscreteModel:
    """Dynamic Bayesian network: does it rain, given the days on which an umbrella is seen?"""
    stems, seen = ("Rain", "Umbrella"), [[0.9, 0.1], [0.2, 0.8]]
    slices = bayesian_network(
        "umbrella",
        at_steps(stems, range(2)),
        [["yes", "no"]] * 4,
        [[], [0], [0], [2]],
        [[0.5, 0.5], seen, [[0.7, 0.3], [0.3, 0.7]], seen],
    )
    return DynamicNetwork("umbrella", stems, slices).unrolled(steps)
