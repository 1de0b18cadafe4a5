"""What must hold of any estimate from users' code before it is printed, stored or scored."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from harness.diagnostics.codes import Code
from harness.errors import Declined, InputError, NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Statistic, Trace
from harness.methods.users.explanations import with_true_values
from harness.methods.users.options import NotPlain, plain
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.running.method import NewDraws

SUM_SLACK = 1e-3  # lets through a row that was printed to four digits
NUMBERS = ("log_evidence", "log_evidence_standard_error", "lower_bound", "upper_bound", "ess")


def validated(problem: Problem, estimate: Estimate) -> Estimate:
    """Return it in the types that the store holds, or raise InputError.

    The log value of an optimum is computed here, whatever was claimed.
    """
    count = len(problem.quantities)
    numbers: dict[str, Any] = {name: _number(estimate, name) for name in NUMBERS}
    estimate = replace(
        estimate,
        values=_array(estimate, "values", (count,)),
        standard_errors=_array(estimate, "standard_errors", (count,)),
        intervals=_array(estimate, "intervals", (2, count)),
        scales=None,
        checked_by=None,  # only the harness's own check may say so
        checked_error=None,
        cdf_points=_cdf_points(problem, estimate),
        exact=bool(estimate.exact),
        doubts=tuple(
            Doubt(getattr(doubt, "code", Code.OWN), doubt) for doubt in _texts(estimate.doubts)
        ),
        notes=_texts(estimate.notes),
        details=_details(estimate),
        **numbers,
    )
    if estimate.trace is not None:
        _check_trace(problem, estimate.trace)
    if problem.task.is_optimum:
        return _with_log_value(problem, estimate)
    estimate = replace(estimate, assignment=None, map_log_value=None, explanations=())
    if estimate.values is not None:
        _check_values(problem, estimate.values, estimate.standard_errors)
        return replace(estimate, doubts=estimate.doubts + _gaps(problem, estimate.values))
    if (estimate.log_evidence, estimate.lower_bound, estimate.upper_bound) == (None, None, None):
        raise Declined(f"returned nothing that the task {problem.task} asks for")
    return replace(estimate, standard_errors=None, intervals=None)


def _array(estimate: Estimate, name: str, shape: tuple[int, ...]) -> Floats | None:
    if (given := getattr(estimate, name)) is None:
        return None
    with suppress(TypeError, ValueError):
        if (numbers := np.array(given, np.float64)).shape == shape:
            return numbers
    raise InputError(f"`{name}` must be numbers of shape {shape}, as `problem.quantities` lists.")


def _cdf_points(problem: Problem, estimate: Estimate) -> Floats | None:
    summaries = getattr(problem, "summaries", None)
    if summaries is None or not len(summaries.levels) or problem.task.is_optimum:
        return None
    shape = len(summaries.variables), len(summaries.levels)
    if estimate.cdf_points is None:
        values = _array(estimate, "values", (len(problem.quantities),))
        is_cdf = problem.quantities.statistic == Statistic.CDF
        if values is not None and np.isfinite(values[is_cdf]).any():
            raise InputError(
                f"it gives CDFs, but not the points {shape} at which they were taken. "
                "Set the Estimate's `cdf_points`, or leave the CDFs out."
            )
    return _array(estimate, "cdf_points", shape)


def _number(estimate: Estimate, name: str) -> float | None:
    if (given := getattr(estimate, name)) is None:
        return None
    if not isinstance(given, int | float | np.number) or np.isnan(given):
        raise InputError(f"`{name}` must be a number or None, not {given!r:.60}.")
    if name == "log_evidence" and np.isinf(given):
        raise NoAnswer(f"Its log evidence is {given}. Try a larger budget.")
    return float(given)


def _texts(given: Any) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    return tuple(text if isinstance(text, str) else str(text) for text in listed)


def _details(estimate: Estimate) -> dict[str, Any]:
    try:
        # JSON has no NaN and no infinity, and `query --json` prints them as null.
        return dict(json.loads(json.dumps(plain(estimate.details)), parse_constant=lambda _: None))
    except (NotPlain, TypeError, ValueError):
        raise InputError("`details` must map names to numbers, text and lists.") from None


def _check_trace(problem: Problem, trace: Trace) -> None:
    shape, variables = np.shape(getattr(trace, "draws", ())), len(problem.quantities.variables)
    if (
        len(shape) != 3
        or np.shape(trace.columns) != shape[2:]
        or not np.isin(trace.columns, np.arange(variables)).all()
        or (trace.log_weights is not None and np.shape(trace.log_weights) != shape[:2])
    ):
        raise InputError(
            "`trace` must be a Trace of draws (chains, draws, columns), with each column's "
            "variable, and perhaps log weights (chains, draws)."
        )


def check_new_draws(problem: Any, stretches: object) -> None:
    """A state's number that is too large would be counted in another cell of a joint."""
    counts = problem.graph.cardinality[list(problem.streamed)]

    def is_sound(draws: Any) -> bool:
        rows = np.shape(draws.groups)
        return bool(
            np.shape(draws.states) == (*rows, len(counts))
            and np.all((draws.states >= 0) & (draws.states < counts))
            and (draws.log_weights is None or np.isfinite(draws.log_weights).sum() == rows[0])
        )

    if not isinstance(stretches, list | tuple) or not all(
        isinstance(draws, NewDraws) and is_sound(draws) for draws in stretches
    ):
        raise InputError(
            f"`new_draws` must give a list of NewDraws, each with states (n, {len(counts)}) of the "
            "variables in `problem.streamed`, groups (n,), and perhaps finite log weights (n,)."
        )


def _check_values(problem: Problem, values: Floats, errors: Floats | None) -> None:
    quantities = problem.quantities
    is_entry = quantities.statistic == Statistic.PROBABILITY
    is_share = is_entry | (quantities.statistic == Statistic.CDF)
    is_wrong = np.isinf(values) | (is_share & (np.abs(values - 0.5) > 0.5 + SUM_SLACK))
    is_wrong |= (quantities.statistic == Statistic.VARIANCE) & (values < -SUM_SLACK)
    sums = np.bincount(quantities.variable[is_entry], values[is_entry])
    for variable in np.intersect1d(
        np.flatnonzero(np.abs(sums - 1) > SUM_SLACK), quantities.variable[is_entry]
    )[:1]:
        name = quantities.variables[variable]
        raise InputError(f"the probabilities of {name!r} sum to {sums[variable]:.6g}, not 1.")
    for index in np.flatnonzero(is_wrong)[:1]:
        raise InputError(f"{quantities.describe(index)} cannot be {values[index]:.6g}.")
    for index in np.flatnonzero(errors is not None and errors < 0)[:1]:
        raise InputError(f"the standard error of {quantities.describe(index)} is negative.")


def _gaps(problem: Problem, values: Floats) -> tuple[Doubt, ...]:
    """A method may leave out a whole statistic, such as variances. Part of one must be told."""
    quantities, is_given = problem.quantities, np.isfinite(values)
    offered = np.isin(quantities.statistic, quantities.statistic[is_given])
    if len(values) and not is_given.any():
        raise NoAnswer("Its answer has no numbers in it.")
    gaps = np.flatnonzero(quantities.asked & offered & ~is_given)
    if not len(gaps):
        return ()
    text = (
        f"The answer leaves out {len(gaps):,} of the {(quantities.asked & offered).sum():,} "
        f"quantities, such as {quantities.describe(gaps[0])}. Only the rest are scored."
    )
    return (Doubt(Code.INCOMPLETE, text),)


def _with_log_value(problem: Problem, estimate: Estimate) -> Estimate:
    if isinstance(problem, DiscreteProblem) and estimate.assignment is not None:
        return with_true_values(problem, estimate)
    if isinstance(problem, ContinuousProblem) and estimate.values is not None:
        for index in np.flatnonzero(~np.isfinite(estimate.values))[:1]:
            raise InputError(f"`map` has no finite value for {problem.model.variables[index]!r}.")
        with np.errstate(all="ignore"):
            point = (model := problem.model).unconstrain(estimate.values[:, None])
            height = float((model.log_density(point) - model.log_jacobian(point))[0])
            estimate = replace(estimate, values=model.constrain(point)[:, 0], map_log_value=height)
    else:
        raise Declined("returned no `map`, which the task asks for")
    if not (estimate.map_log_value or 0) > -np.inf:
        raise NoAnswer("Its `map` has probability zero.")
    return estimate
