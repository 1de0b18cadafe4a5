"""Users' functions h, whose means E[h(x)] are estimated and scored beside the moments."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats, Integers
from harness.problems.arrays import ByName, members, whole_array
from harness.problems.continuous.model import PROBED_POINTS
from harness.problems.continuous.users_code import call, one_each
from harness.problems.digest import digest_of
from harness.problems.user_code.objects import UserObject
from harness.problems.user_code.probes import behaviour_digest


class Draws(np.ndarray):
    """Draws as rows (n, V). A name picks a column, and an array's name picks all of its columns."""

    owner: "Expectations | None" = None

    def __getitem__(self, key: Any) -> Any:
        plain = np.asarray(self)
        if not isinstance(key, str):
            return plain[key]
        if self.owner is None or key not in self.owner.columns:
            known = self.owner.variables if self.owner else ()
            raise LookupError(f"there is no variable {key!r}. {did_you_mean(key, known)}")
        return plain[:, self.owner.columns[key]]


type Functions = Mapping[str, Callable[[Any], Any]]


def named_functions(given: Any, variables: tuple[str, ...]) -> Functions:
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list | tuple) else [given]
        names = [getattr(function, "__name__", "h").strip("<>") for function in listed]
        if len(set(names)) < len(names):
            raise InputError("expectations: two have the same name. Give a dict of functions.")
        given = dict(zip(names, listed, strict=True))
    for name, function in given.items():
        if not callable(function):
            kind = type(function).__name__
            raise InputError(f"expectations must be functions, and {name!r} is a {kind}.")
        if name in variables:
            raise InputError(f"expectation {name!r} has the name of a variable. Rename it.")
    return {str(name): function for name, function in given.items()}


def _probe(functions: Functions, variables: tuple[str, ...]) -> list[Floats]:
    """Each function may be defined only for some values, such as those between 0 and 1."""
    uniforms, behaviour = np.random.default_rng(0).random((len(variables), PROBED_POINTS)), []
    for name, function in functions.items():
        for values in (uniforms, 1 / uniforms, np.tan(np.pi * uniforms)):
            with suppress(InputError):
                behaviour.append(Expectations({name: function}, variables).evaluate(values))
    return behaviour


def _call_in_scope(source: UserObject, name: str, draws: Draws) -> Any:
    with source.scope:
        return source.value[name](draws)


@dataclass(frozen=True, eq=False)
class Expectations:
    functions: Functions
    variables: tuple[str, ...]
    source: UserObject | None = None
    # (2, S) rows and states, whose indicators follow the functions and give their probabilities
    indicated: Integers = field(default_factory=lambda: np.empty((2, 0), np.int64))

    @classmethod
    def of(cls, given: Any, variables: tuple[str, ...], folder: Path = Path()) -> "Expectations":
        """Take one function, a list of them, a mapping from names to them, or FILE.py:NAME."""
        if given is None:
            return cls({}, variables)
        adopt, probe = (
            partial(named_functions, variables=variables),
            partial(_probe, variables=variables),
        )
        source = UserObject.of(given, folder, adopt=adopt, probe=probe)
        functions = {name: partial(_call_in_scope, source, name) for name in source.value}
        return cls(functions, variables, source)

    @property
    def digest(self) -> str:
        return digest_of(self.names, behaviour_digest(self.source.behaviour if self.source else []))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.functions)

    @cached_property
    def columns(self) -> Mapping[str, Any]:
        """Each variable's column, and each array's columns, in its shape if it is whole."""
        arrays = []
        for name, rows in members(self.variables).items():
            whole = whole_array([self.variables[row] for row in rows])
            arrays.append((name, np.reshape(rows, whole.shape if whole else -1)))
        return ByName([*arrays, *((name, row) for row, name in enumerate(self.variables))])

    @property
    def count(self) -> int:
        return len(self.functions) + self.indicated.shape[1]

    def evaluate(self, values: Floats) -> Floats:
        """Return each function and indicator (H, n) at the values (V, n)."""
        results, (rows, states) = np.empty((self.count, values.shape[1])), self.indicated
        results[len(self.functions) :] = values[rows] == states[:, None]
        for row, (name, function) in enumerate(self.functions.items()):
            # A copy, since a function may write to its argument.
            draws = values.copy().T.view(Draws)
            draws.owner = self
            what = f"expectation {name!r}"
            results[row] = one_each(what, call(what, function, draws), len(draws))
            if not (is_finite := np.isfinite(results[row])).all():
                at = np.argmin(is_finite)
                raise InputError(f"{what} returned {results[row, at]} at {values[:6, at]}.")
        return results

    def appended(self, values: Floats) -> Floats:
        """Return the values with a further row for each function."""
        return np.vstack((values, self.evaluate(values))) if self.count else values
