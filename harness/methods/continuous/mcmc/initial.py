"""A starting point that a user gives, by the variables' own names and on their own scale."""

import re
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.continuous.model import ContinuousModel, Finite
from harness.problems.continuous.summaries import asked_among


def _as_lists(typed: Any) -> Any:
    """Accept arrays of any shape, and NAME=NUMBER,NAME=NUMBER as a command line gives it."""
    if isinstance(typed, str):
        pairs = [pair.partition("=") for pair in re.split(r",(?![^\[]*\])", typed)]
        if not all(separator for _, separator, _ in pairs):
            raise ValueError("expected NAME=NUMBER,NAME=NUMBER,...")
        typed = {name.strip(): value.strip(" []").split(",") for name, _, value in pairs}
    if not isinstance(typed, dict):
        raise ValueError("expected a number or an array for each of some variables, by name")
    return {name: np.ravel(value).tolist() for name, value in typed.items()}


Initial = Annotated[dict[str, list[Finite]], BeforeValidator(_as_lists)]


def given_starts(model: ContinuousModel, initial: Initial, starts: Floats) -> Floats:
    """Move the starts (D, chains) to the values given. Other variables stay where they were."""
    values = model.constrain(starts).copy()
    is_given = np.zeros(len(values), bool)
    for name, numbers in initial.items():
        rows = asked_among(model.variables, [name], model.name)
        if len(numbers) not in (1, rows.sum()):
            raise InputError(
                f"initial: {name} has {rows.sum()} entries, and {len(numbers)} numbers were given. "
                "Give one for each, or one for all."
            )
        values[rows], is_given = np.array(numbers)[:, None], is_given | rows
    points = model.unconstrain(values)
    is_possible = np.isfinite(points).all(axis=0)
    is_possible[is_possible] = np.isfinite(model.log_density(points[:, is_possible]))
    if not is_possible.any():
        raise InputError(
            f"initial: the density of {model.name} is zero at the values given for "
            f"{', '.join(initial)}. Give values inside the support, and not on its edge."
        )
    chosen = np.resize(np.flatnonzero(is_possible), len(is_possible))
    points, values = np.ascontiguousarray(points[:, chosen]), values[:, chosen]
    is_kept = np.isclose(model.constrain(points), values, 1e-6, 1e-9).all(axis=1)
    for row in np.flatnonzero(is_given & ~is_kept):
        raise InputError(
            f"initial: {model.variables[row]} is tied to other variables, so it cannot be set "
            "alone. Give values for free variables only, and the whole of a constrained array."
        )
    return points
