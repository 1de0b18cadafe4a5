"""Users' samplers and steps on continuous targets, which see only a log density on all of Rᴰ."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from threading import get_ident
from typing import Any

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.diagnostics.chains import MAX_R_HAT
from harness.diagnostics.codes import Code
from harness.diagnostics.traces import diagnose
from harness.errors import Declined, InputError
from harness.estimate import Doubt, Estimate, Floats, Trace
from harness.kernels.compiler import untimed
from harness.methods.continuous.base import quietly
from harness.methods.continuous.independent import IndependentRun
from harness.methods.continuous.laplace.modes import laplace_fit, original_scale
from harness.methods.continuous.tally import trace_capacity, trace_columns
from harness.methods.peers.latest import Latest
from harness.methods.users.adapter import FunctionMethod, chain_draws
from harness.problems.arrays import ByName
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS

MIN_ESS = 400  # with fewer effective draws, batches depend on each other

_starts: Latest[Floats] = Latest()


def summarise_values(
    problem: ContinuousProblem, values: Floats, log_weights: Floats | None = None
) -> Estimate:
    """Return the estimate from draws (n, V), with error bars from batches of consecutive ones."""
    run = IndependentRun(problem, Budget(samples=len(values)), lambda _: (values.T, log_weights), 0)
    with np.errstate(all="ignore"):
        run.add(values.T, log_weights)
    return run.estimate()


def summarise_chains(problem: ContinuousProblem, trace: Trace) -> Estimate:
    """The draws have a column for every variable. Only the trace's own `columns` are diagnosed."""
    values = trace.draws.reshape(-1, trace.draws.shape[2]).astype(np.float64)
    columns = np.intersect1d(trace_columns(problem.summaries), trace.columns)
    kept = Trace(trace.draws[:, : trace_capacity(columns) // len(trace.draws), columns], columns)
    estimate = replace(summarise_values(problem, values), ess=None, trace=kept)
    with untimed():
        ess, r_hat, _ = diagnose(estimate, problem.quantities)
    ess = (ess or 0) * trace.draws.shape[1] / kept.draws.shape[1]
    if ess >= MIN_ESS and (r_hat or 1) <= MAX_R_HAT:
        return estimate
    text = (
        f"The draws did not mix: their ESS is {ess:.0f} and R-hat {r_hat or 1:.2f}, against "
        f"limits of {MIN_ESS} and {MAX_R_HAT}. Try more samples."
    )
    return replace(estimate, doubts=(Doubt(Code.NOT_MIXED, text),))


class LogDensity:
    """Each function takes one point (D,), or many (n, D).

    For a mode it leaves out the Jacobian, which would move the maximum.
    """

    def __init__(self, problem: ContinuousProblem) -> None:
        model = self._model = problem.model
        self._thread = get_ident()
        self._value: Callable[[Floats], Floats] = model.log_density
        self._gradient: Callable[[Floats], Floats] = model.gradient
        if problem.task.is_optimum:
            self._value, gradient = original_scale(model)
            self._gradient = gradient or self._gradient

    def __call__(self, points: Any) -> Any:
        found = self._at(self._value, points)
        return found if np.ndim(points) > 1 or len(found) > 1 else float(found[0])

    def gradient(self, points: Any) -> Any:
        return self._at(self._gradient, points).T.reshape(np.shape(points))[()]

    def constrain(self, points: Any) -> dict[str, Any]:
        """Return each variable's value, or values (n,), on its original scale."""
        values = self._at(self._model.constrain, points)
        is_one = np.ndim(points) < 2 and values.shape[1] == 1
        return ByName(zip(self._model.variables, values[:, 0] if is_one else values, strict=True))

    @quietly
    def _at(self, function: Callable[[Floats], Floats], points: Any) -> Floats:
        model, rows = self._model, np.asarray(points, np.float64)
        if model.dimension > 1 and rows.shape[-1:] != (model.dimension,):
            raise ValueError(f"a point has {model.dimension} coordinates: got shape {rows.shape}")
        # Only one thread at a time can be in a scope, and a sampler may have started others.
        with model.source.scope if model.source and get_ident() == self._thread else nullcontext():
            return function(np.array(rows.reshape(-1, model.dimension).T, order="C"))


class _ContinuousUser(FunctionMethod):
    def declines(self, problem: ContinuousProblem) -> str | None:
        reason = super().declines(problem)
        return reason or (None if problem.model.has_density else "needs a density")

    def prepare(self, problem: ContinuousProblem) -> None:
        problem.model.prepare("log_density", "gradient", "constrain", "scatter")
        if problem.task.is_optimum:
            problem.model.prepare("log_jacobian", "unconstrain")
        import_module("arviz_stats.base")
        self._start_points(problem)

    @quietly
    def _start_points(self, problem: ContinuousProblem) -> Floats:
        """Return a row for each chain: the modes in turn, heaviest first."""

        def climb() -> Floats:
            fit = laplace_fit(problem.model, np.random.default_rng(0))
            return np.array([fit.parts[at].centre for at in np.resize(fit.seeded, MIN_CHAINS)])

        return _starts.get(problem.model, climb).copy()

    def _points(self, returned: Any, dimension: int) -> Floats:
        """Check what should be (n, D) finite numbers; with one dimension, (n,) will do."""
        try:
            points = np.asarray(returned, np.float64)
        except (TypeError, ValueError):
            raise self._code.fault(
                "returned draws that are not an array of numbers. With weights, return a tuple."
            ) from None
        if not points.size or (points.ndim == 1 and dimension == 1):
            points = points.reshape(-1, dimension)
        if points.ndim != 2 or points.shape[1] != dimension:
            raise self._code.fault(f"returned draws of shape {points.shape}, not (n, {dimension}).")
        if not np.isfinite(points).all():
            raise self._code.fault("returned a draw that is not finite.")
        return points

    def summarise(self, problem: ContinuousProblem, trace: Trace) -> Estimate:
        if trace.log_weights is None:
            return summarise_chains(problem, trace)
        values = trace.draws.reshape(-1, trace.draws.shape[2]).astype(np.float64)
        estimate = summarise_values(problem, values, trace.log_weights.ravel())
        if self._keeps_all_draws:  # those of no weight too
            estimate = replace(estimate, trace=trace)
        # The weights may have any scale, so they tell no evidence.
        return replace(estimate, log_evidence=None, log_evidence_standard_error=None)


class UserContinuousSampler(_ContinuousUser):
    """sampler(log_density, start, samples, rng) returns an answer, points, or (points, weights)."""

    def call(self, problem: ContinuousProblem, samples: int, rng: Generator) -> Any:
        return self.function(LogDensity(problem), self._start_points(problem)[0], samples, rng)

    def read_answer(self, problem: ContinuousProblem, answer: Mapping[str, Any]) -> Estimate:
        """Numbers with no names are in the coordinates of `log_density`."""
        model, named = problem.model, dict(answer)
        keys = ["map"] if problem.task.is_optimum else ["means", "variances", "standard_errors"]
        for key in keys:
            if (given := answer.get(key)) is None or hasattr(given, "items"):
                continue
            if (numbers := np.ravel(given)).dtype.kind not in "fiu" or len(
                numbers
            ) != model.dimension:
                raise InputError(
                    f"`{key}` must be a mapping by name, or {model.dimension} numbers."
                )
            if key == "map":
                named[key] = LogDensity(problem).constrain(numbers)
                continue
            shift, slope = _linear_map(problem)
            moved = {"means": shift + slope * numbers, "variances": slope**2 * numbers}
            named[key] = dict(
                zip(model.variables, moved.get(key, abs(slope) * numbers), strict=True)
            )
        return super().read_answer(problem, named)

    def read_draws(self, problem: ContinuousProblem, returned: Any) -> Trace:
        model, code = problem.model, self._code
        is_weighted = isinstance(returned, tuple) and len(returned) == 2
        points = self._points(returned[0] if is_weighted else returned, model.dimension)
        log_weights = code.log_weights(returned[1]).reshape(1, -1) if is_weighted else None
        if log_weights is not None and log_weights.size != len(points):
            raise code.fault(f"returned {len(points)} draws and {log_weights.size} weights.")
        values = model.constrain(np.array(points.T, order="C")).T
        return Trace(values[None], np.arange(values.shape[1]), log_weights)


def _linear_map(problem: ContinuousProblem) -> tuple[Floats, Floats]:
    """Return the shift and slope (D,) from coordinates to values. Moments follow no other map."""
    model, points = problem.model, np.array([0.0, 1.0, -3.0])
    columns = LogDensity(problem).constrain(np.outer(points, np.ones(model.dimension)))
    shift, one, far = np.array(list(columns.values())).T
    is_separate = model.is_elementwise and len(shift) == model.dimension
    if not (is_separate and np.allclose(far - shift, points[-1] * (one - shift), atol=0)):
        raise Declined(
            "returned moments of the unconstrained coordinates, but the variables are transformed. "
            "Give them by name, from `log_density.constrain(points)`"
        )
    return shift, one - shift


class UserContinuousStep(_ContinuousUser):
    """step(log_density, point, rng) returns the next point (D,)."""

    def call(self, problem: ContinuousProblem, samples: int, rng: Generator) -> Trace:
        model, starts = problem.model, self._start_points(problem)
        points = chain_draws(lambda rows: self._moved(problem, rows, rng), starts, samples).draws
        values = model.constrain(np.array(points.reshape(-1, model.dimension).T, np.float64)).T
        return Trace(values.reshape(MIN_CHAINS, -1, values.shape[1]), np.arange(values.shape[1]))

    def step(self, problem: ContinuousProblem, states: Floats, seed: SeedSequence) -> Floats:
        model = problem.model
        moved = self._moved(problem, model.unconstrain(states.T).T, np.random.default_rng(seed))
        return model.constrain(np.ascontiguousarray(moved.T)).T

    def _moved(self, problem: ContinuousProblem, points: Floats, rng: Generator) -> Floats:
        log_density = LogDensity(problem)
        moved = [self.function(log_density, point.copy(), rng) for point in points]
        return self._points(moved, problem.model.dimension)
