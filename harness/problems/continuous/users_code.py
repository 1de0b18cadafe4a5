"""Reading users' objects and calling their functions, with a message for each way to go wrong."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Floats
from harness.problems.continuous.model import ContinuousModel, finite_array, indexed


def member(given: Any, name: str) -> Any:
    """Return an entry of a mapping or an attribute of anything else; None if there is none."""
    return given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)


def refuse_other_keys(given: Any, name: str, *known: str) -> None:
    """A misspelt key would otherwise leave its default in force, such as a mean of zero."""
    for key in given if isinstance(given, Mapping) else ():
        if key not in known:
            raise InputError(f"{name} has an unknown key {key!r}. {did_you_mean(str(key), known)}")


def call(what: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **options)
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__}: {error}") from error


def one_each(what: str, result: Any, count: int) -> Floats:
    """Return a result as `count` numbers, or refuse it."""
    numbers = as_numbers(what, result)
    if numbers.size != count:
        raise InputError(
            f"{what} must return one number for each of the {count} draws that it is given, "
            f"not an array of shape {numbers.shape}."
        )
    return numbers.reshape(count)


def as_numbers(what: str, result: Any) -> Floats:
    try:
        if result is not None:
            return np.asarray(result, np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must return an array of numbers, not {type(result).__name__}.")


@dataclass(eq=False)
class UserDensity(ContinuousModel):
    """A log density over all of Rᴰ, up to a constant, that takes draws as rows."""

    name: str
    function: Callable[[Floats], Any]
    start: Floats  # (D,) a point of positive density
    description = "a user's log density"

    def __post_init__(self) -> None:
        start = finite_array(self.start, f"{self.name}: `start`")
        self.variables, self.start = indexed("x", start.shape), start.ravel()
        self.log_density(np.tile(self.start[:, None], self.dimension + 1))

    def log_density(self, points: Floats) -> Floats:
        what = f"{self.name}: log_density"
        return one_each(what, call(what, self.function, points.T.copy()), points.shape[1])

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        points = self.start[:, None] + super().scatter(rng, count)
        points[:, 0] = self.start
        return points
