"""An answer by the model's own names, as `query --json` prints one, turned into an `Estimate`."""

from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any

import numpy as np

from harness.diagnostics.codes import Code
from harness.errors import InputError, did_you_mean
from harness.estimate import Doubt, Estimate, Explanation, Floats, Integers, Statistic
from harness.problems.continuous.model import indexed
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.names import Names
from harness.problems.problem import Problem
from harness.problems.tasks import MARGINAL_MAP

VALUES = {
    "marginals": Statistic.PROBABILITY,
    "means": Statistic.MEAN,
    "variances": Statistic.VARIANCE,
    "cdfs": Statistic.CDF,
    "expectations": Statistic.EXPECTATION,
    "parameters": Statistic.PARAMETER,
}
BY_STATE = (Statistic.PROBABILITY, Statistic.CDF, Statistic.PARAMETER)
LOGS = ("log_evidence", "log_evidence_standard_error")
BOUNDS = ("lower_bound", "upper_bound")
FIELDS = (
    *(*VALUES, "standard_errors", "expectation_standard_errors", *LOGS, "map", *BOUNDS),
    *("exact", "reliable", "warnings", "samples", "details", "explanations"),
    # Allowed, but ours to work out.
    *("method", "seconds", "map_log_value", "checked_by", "checked_error"),
)


def estimate_of(problem: Problem, answer: Mapping[str, Any]) -> Estimate:
    """Return the Estimate for a mapping with any fields of `query --json`, or raise InputError.

    Fields that belong to another task are passed over, so one answer can serve several.
    """
    for key in answer:
        if key not in FIELDS:
            raise InputError(f"an answer has no field {key!r}. {did_you_mean(str(key), FIELDS)}")
    given = {key: value for key, value in answer.items() if value is not None}
    found: dict[str, Any] = {}
    # Beside another task's fields, a bound may be on that task's number and not on this one's.
    if not given.keys() & (
        {*VALUES, *LOGS} if problem.task.is_optimum else {"map", "explanations"}
    ):
        found |= {key: _number(given[key], key) for key in BOUNDS if key in given}
    if not problem.task.is_optimum:
        found |= {key: _number(given[key], key) for key in LOGS if key in given}
        found |= _values(problem, given)
    elif given.keys() & {"map", "explanations"} and isinstance(problem, DiscreteProblem):
        found |= _explanations(problem, given)
    elif "map" in given:
        found["values"] = _filled(problem, {"map": Statistic.MODE}, given)
    said = given.get("warnings", ())
    warnings = [said] if isinstance(said, str) else list(map(str, said))
    if _flag(given, "reliable", default=not warnings):
        found["notes"] = tuple(warnings)
    else:
        texts = warnings or ["The method calls its own answer unreliable."]
        found["doubts"] = tuple(Doubt(Code.OWN, text) for text in texts)
    return Estimate(
        **found,
        exact=_flag(given, "exact", default=False),
        samples=int(_number(given.get("samples", 0), "samples")),
        details=dict(_items(given.get("details", {}), "details")),
    )


def _values(problem: Problem, given: Mapping[str, Any]) -> dict[str, Floats | None]:
    present = set(problem.quantities.statistic.tolist()) or {Statistic.PROBABILITY}
    fields = {key: statistic for key, statistic in VALUES.items() if statistic in present}
    for key in (VALUES.keys() - fields.keys()) & given.keys():
        raise InputError(f"this problem has no `{key}`. It asks for `{'`, `'.join(fields)}`.")
    errors = {
        "standard_errors": next(iter(fields.values())),
        "expectation_standard_errors": Statistic.EXPECTATION,
    }
    return {
        "values": _filled(problem, fields, given),
        "standard_errors": _filled(problem, errors, given, are_errors=True),
    }


def _filled(
    problem: Problem,
    fields: Mapping[str, Statistic],
    given: Mapping[str, Any],
    *,
    are_errors: bool = False,
) -> Floats | None:
    """Return (Q,) the numbers in those fields, with NaN for the rest, or None if there is none."""
    if not fields.keys() & given.keys():
        return None
    quantities = problem.quantities
    numbers = np.full(len(quantities), np.nan)
    names = Names(quantities.variables, problem.name, "variable")
    first = np.searchsorted(quantities.variable, np.arange(len(quantities.variables) + 1))
    for key in fields.keys() & given.keys():
        statistic = fields[key]
        entries = _items(given[key], key) if statistic in BY_STATE else _flat(given[key], key)
        for name, entry in entries:
            where = f"{key}[{name!r}]"
            if isinstance(problem, DiscreteProblem):
                if (variable := problem.model.names.find(name)) in problem.evidence:
                    if not are_errors:
                        row = _row(entry, problem.model.states[variable], where, are_errors)
                        _check_observed(problem, variable, np.isclose(row, 1, atol=1e-3), key)
                    continue
                name = problem.model.variables[variable]
            places = np.arange(*first[names.find(name) :][:2])
            if not len(places := places[quantities.statistic[places] == statistic]):
                raise InputError(f"{where} is not among the {key} that the problem asks for.")
            if statistic not in BY_STATE:
                numbers[places] = _entry(entry, where, are_errors)
            elif entry is not None:
                row = _row(entry, tuple(quantities.state[at] for at in places), where, are_errors)
                # A tally leaves out the states that it never saw. The sum shows any other gap.
                is_tally = statistic is Statistic.PROBABILITY and not are_errors
                numbers[places] = np.where(np.isnan(row), 0, row) if is_tally else row
    return numbers


def _row(given: Any, states: tuple[str, ...], where: str, are_errors: bool) -> Floats:
    """Take {state: number}, a number for each state in order, or pgmpy's factor of one variable."""
    if len(named := getattr(given, "state_names", ())) == 1:
        given = dict(zip(*dict(named).values(), given.values, strict=True))
    if isinstance(given, list | tuple | np.ndarray) and np.shape(given) == (len(states),):
        given = dict(zip(states, given, strict=True))
    if not hasattr(given, "items"):
        raise InputError(
            f"{where} must map each state to a number, or list {len(states)} numbers, "
            f"not {given!r:.60}."
        )
    names, row = Names(states, where, "state"), np.full(len(states), np.nan)
    for state, number in given.items():
        row[names.find(state)] = _entry(number, f"{where}[{state!r}]", are_errors)
    return row


def _explanations(problem: DiscreteProblem, given: Mapping[str, Any]) -> dict[str, Any]:
    """Their values are left as NaN, since they are computed later."""
    entries = given.get("explanations", [])
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, Mapping) and "map" in entry for entry in entries
    ):
        raise InputError('`explanations` must be a list, as in [{"map": {...}}, {"map": {...}}].')
    listed = tuple(Explanation(_assignment(problem, entry["map"]), np.nan) for entry in entries)
    if "map" in given:
        return {"assignment": _assignment(problem, given["map"]), "explanations": listed}
    return {"assignment": listed[0].assignment, "explanations": listed} if listed else {}


def _assignment(problem: DiscreteProblem, given: Any) -> Integers:
    model = problem.model
    states = np.full(len(model.variables), -1)
    for name, state in _items(given, "map"):
        variable = model.names.find(name)
        states[variable] = model.state_names(variable).find(state)
        if variable in problem.evidence:
            is_taken = np.arange(len(model.states[variable])) == states[variable]
            _check_observed(problem, variable, is_taken, "map")
    for variable in problem.free[is_maximised(problem) & (states[problem.free] < 0)][:1]:
        which = "asked" if problem.task == MARGINAL_MAP else "unobserved"
        raise InputError(
            f"`map` has no state for {model.variables[variable]!r}. "
            f"It needs every {which} variable, so that its value can be computed."
        )
    return states[problem.free]


def _check_observed(problem: DiscreteProblem, variable: int, is_certain: Any, key: str) -> None:
    if not is_certain[seen := problem.evidence[variable]]:
        name, state = problem.model.variables[variable], problem.model.states[variable][seen]
        raise InputError(f"`{key}` contradicts the evidence {name}={state}.")


def _items(given: Any, key: str) -> Any:
    if not hasattr(given, "items"):
        raise InputError(f"`{key}` must be a mapping by name, not a {type(given).__name__}.")
    return given.items()


def _flat(given: Any, key: str) -> Iterator[tuple[str, Any]]:
    """An array under the name "beta" stands for "beta[0]", "beta[1]" and so on."""
    for name, entry in _items(given, key):
        yield from zip(indexed(str(name), np.shape(entry)), np.ravel(entry), strict=True)


def _entry(given: Any, where: str, is_error: bool) -> float:
    """None is a number that is not known. So is an error of NaN, as one batch gives."""
    return np.nan if given is None else _number(given, where, allows_nan=is_error)


def _number(given: Any, where: str, *, allows_nan: bool = False) -> float:
    try:
        number = float(given)
    except (TypeError, ValueError):
        raise InputError(f"{where} must be a number, not {given!r:.60}.") from None
    if isnan(number) and not allows_nan:
        raise InputError(f"{where} is NaN. Leave out what the method does not estimate.")
    return number


def _flag(given: Mapping[str, Any], key: str, *, default: bool) -> bool:
    if not isinstance(flag := given.get(key, default), bool | np.bool_):
        raise InputError(f"`{key}` must be True or False, not {flag!r:.60}.")
    return bool(flag)
