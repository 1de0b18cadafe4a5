"""Users' functions h, whose means E[h(x)] are estimated and scored beside the moments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats
from harness.problems.continuous.users_code import call, one_each


class Draws(np.ndarray):
    """Draws as rows (n, V). A name picks a column, and an array's name picks all of its columns."""

    variables: Sequence[str] = ()

    def __getitem__(self, key: Any) -> Any:
        plain = np.asarray(self)
        if not isinstance(key, str):
            return plain[key]
        if key in self.variables:
            return plain[:, self.variables.index(key)]
        columns = [at for at, name in enumerate(self.variables) if name.startswith(f"{key}[")]
        if not columns:
            raise LookupError(f"there is no variable {key!r}. {did_you_mean(key, self.variables)}")
        last_index = self.variables[columns[-1]][len(key) + 1 : -1].split(",")
        shape = [int(index) + 1 for index in last_index]
        is_whole = np.prod(shape) == len(columns)
        return plain[:, columns].reshape(len(plain), *shape) if is_whole else plain[:, columns]


@dataclass(frozen=True, eq=False)
class Expectations:
    functions: Mapping[str, Callable[[Any], Any]]
    variables: tuple[str, ...]

    @classmethod
    def of(cls, given: Any, variables: tuple[str, ...]) -> "Expectations":
        """Take one function, a list of them, or a mapping from names to them."""
        if not isinstance(given, Mapping):
            listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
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
        return cls({str(name): function for name, function in given.items()}, variables)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.functions)

    def evaluate(self, values: Floats) -> Floats:
        """Return each function (H, n) at the values (V, n)."""
        results = np.empty((len(self.functions), values.shape[1]))
        for row, (name, function) in enumerate(self.functions.items()):
            # A copy, since a function may write to its argument.
            draws = values.copy().T.view(Draws)
            draws.variables = self.variables
            what = f"expectation {name!r}"
            results[row] = one_each(what, call(what, function, draws), len(draws))
            if not (is_finite := np.isfinite(results[row])).all():
                at = np.argmin(is_finite)
                raise InputError(f"{what} returned {results[row, at]} at {values[:6, at]}.")
        return results

    def appended(self, values: Floats) -> Floats:
        """Return the values with a further row for each function."""
        return np.vstack((values, self.evaluate(values))) if self.functions else values
