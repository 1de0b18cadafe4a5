"""Users' functions of a network's variables, whose posterior means are estimated and scored."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.continuous.expectations import named_functions as named_functions
from harness.problems.continuous.users_code import call, one_each
from harness.problems.digest import digest_of
from harness.problems.discrete.model import DiscreteModel
from harness.problems.names import Names
from harness.problems.user_code.objects import UserObject
from harness.problems.user_code.probes import behaviour_digest

PROBED_DRAWS = 256

type Columns = Mapping[int, NDArray[np.integer]]  # the draws' states, by the model's variable


class StateColumn(np.ndarray):
    """One variable's states in the draws: their names, or numbers if all the names are numbers.

    Comparing it with a state that the variable lacks is an error, and not false for every draw.
    """

    names: Names | None = None  # an array computed from this one is an ordinary array
    codes: NDArray[np.integer]
    count: int

    def __eq__(self, other: Any) -> Any:
        if self.names is None or not np.isscalar(other):
            return np.asarray(self) == np.asarray(other)
        return self.codes == self.names.find(other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def isin(self, states: Sequence[object]) -> NDArray[np.bool_]:
        return np.any([self == state for state in states], axis=0)

    def map(self, numbers: Mapping[object, float]) -> Floats:
        """Give each draw the number of its state."""
        assert self.names is not None
        table = np.full(self.count, np.nan)
        table[[self.names.find(state) for state in numbers]] = list(numbers.values())
        return table[self.codes]


class StateDraws:
    """What a function is given. A name picks a variable, and `np.asarray` gives them all (n, V)."""

    def __init__(self, model: DiscreteModel, columns: Columns, count: int) -> None:
        self._model, self._columns, self._count = model, columns, count
        self.read: set[int] = set()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: object) -> Any:
        if isinstance(name, tuple | slice):
            return np.asarray(self)[name]
        return self._column(self._model.names.find(name))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        columns = [self._column(variable) for variable in range(self._model.own_count)]
        return np.asarray(np.stack(columns, axis=1), dtype)

    def sum(self, axis: int) -> NDArray[Any]:
        return np.asarray(self).sum(axis)

    def mean(self, axis: int) -> NDArray[Any]:
        return np.asarray(self).mean(axis)

    def _column(self, variable: int) -> StateColumn:
        if variable not in self._columns:
            raise LookupError(
                f"it reads {self._model.variables[variable]!r} only for some draws. "
                "Read every variable that it needs on every call"
            )
        self.read.add(variable)
        labels, codes = np.array(self._model.states[variable]), self._columns[variable]
        with suppress(ValueError):
            labels = labels.astype(np.float64)
        column = labels[codes].view(StateColumn)
        column.names, column.codes = self._model.state_names(variable), codes
        column.count = len(labels)
        return column


def _probed(function: Any, name: str, model: DiscreteModel) -> tuple[Floats, tuple[int, ...]]:
    """Return a function's values at random states, possible or not, and the variables it reads."""
    sizes = model.factors.cardinality[: model.own_count, None]
    states = np.random.default_rng(0).integers(sizes, size=(len(sizes), PROBED_DRAWS), dtype="u4")
    draws = StateDraws(model, dict(enumerate(states)), PROBED_DRAWS)
    return _values(function, name, draws), tuple(sorted(draws.read))


def _values(function: Any, name: str, draws: StateDraws) -> Floats:
    what = f"expectation {name!r}"
    return one_each(what, call(what, function, draws), len(draws))


def _behaviour(functions: Mapping[str, Any], model: DiscreteModel) -> list[Floats]:
    return [_probed(function, name, model)[0] for name, function in functions.items()]


@dataclass(frozen=True, eq=False)
class StateFunctions:
    model: DiscreteModel
    source: UserObject  # a mapping from names to functions

    @classmethod
    def of(cls, given: Any, model: DiscreteModel, folder: Path = Path()) -> "StateFunctions":
        """Take one function, a list of them, a mapping from names to them, or FILE.py:NAME."""
        model = replace(model, source=None)
        adopt = partial(named_functions, variables=model.variables)
        probe = partial(_behaviour, model=model)
        functions = cls(model, UserObject.of(given, folder, adopt=adopt, probe=probe))
        functions.scopes  # noqa: B018  a faulty function is refused before anything runs
        return functions

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.source.value)

    @property
    def digest(self) -> str:
        return digest_of(self.names, behaviour_digest(self.source.behaviour))

    @cached_property
    def _probes(self) -> list[tuple[Floats, tuple[int, ...]]]:
        with self.source.scope:
            return [_probed(each, name, self.model) for name, each in self.source.value.items()]

    @property
    def scopes(self) -> list[tuple[int, ...]]:
        """The model's variables that each function reads."""
        return [scope for _, scope in self._probes]

    @property
    def ranges(self) -> Floats:
        """How far each function's finite values spread over random states."""
        finite = (values[np.isfinite(values)] for values, _ in self._probes)
        return np.array([np.ptp(values) if len(values) else 0.0 for values in finite])

    def evaluate(
        self, index: int, variables: Sequence[int], states: Integers, evidence: Mapping[int, int]
    ) -> Floats:
        """Return one function at the states (n, variables), which have positive probability."""
        name, count = self.names[index], len(states)
        columns = dict(zip(variables, states.T, strict=True))
        columns |= {v: np.full(count, evidence[v]) for v in self.scopes[index] if v in evidence}
        with self.source.scope:
            values = _values(self.source.value[name], name, StateDraws(self.model, columns, count))
        for draw in np.flatnonzero(~np.isfinite(values))[:1]:
            model, scope = self.model, self.scopes[index][:6]
            at = ", ".join(
                f"{model.variables[v]}={model.states[v][columns[v][draw]]}" for v in scope
            )
            raise InputError(f"expectation {name!r} returned {values[draw]} at {at}.")
        return values
