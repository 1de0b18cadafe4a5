"""The one loop that runs a method: it owns the clock and reports progress."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.advice import with_advice
from harness.errors import Declined
from harness.estimate import Estimate, Series
from harness.kernels.compiler import untimed, working_seconds
from harness.kernels.interpreter import promptly
from harness.problems.continuous.native import using_threads
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.digest import keyed_seed
from harness.problems.problem import Problem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.declining import reason_to_decline
from harness.running.method import Guarantee, Method, Run
from harness.running.threads import cores, map_threaded

MAX_SERIES_POINTS = 200  # as many as a chart can show
# Of the time. A slower summary overruns it, since there would else be little to sum up.
MAX_SUMMARY_SHARE = 0.4


def trial_seed(
    seed: int, problem: Problem, method: Method, budget: Budget, replicate: int = 0
) -> SeedSequence:
    """Return a stream that depends on what the trial is, not on where or when it runs."""
    return keyed_seed(seed, problem.stream_key, method.digest, str(budget), replicate)


def drive(
    method: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    on_progress: Callable[[float], None] | None = None,
    on_stretch: Callable[[Run, float], None] | None = None,
) -> Estimate:
    """Run the method to the end of its budget. Raises Declined, NoAnswer or an InputError."""
    with problem.scope, using_threads(budget.threads, map_threaded):
        if reason := reason_to_decline(method, problem):
            raise Declined(reason)
        with untimed():
            prepare(method, problem)
            if budget.seconds and budget.threads > 1:
                # Each thread gets a stretch of work, so those without a core would overrun.
                budget = replace(budget, threads=min(budget.threads, cores()))
        started = working_seconds()
        run = start(method, problem, budget, seed)
        levels: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for spent, elapsed in paced(run, budget, started):
            for name, level in run.levels().items():
                if np.isfinite(level) and (not levels[name] or levels[name][-1][1] != level):
                    levels[name].append((elapsed, level))
            if on_progress:
                on_progress(spent)
            if on_stretch:
                on_stretch(run, elapsed)
        estimate = run.estimate()
    seconds = working_seconds() - started if run.recorded_seconds is None else run.recorded_seconds
    if isinstance(problem, ContinuousProblem):
        estimate = with_advice(estimate, problem.model)
    series = {name: _thinned(points) for name, points in levels.items()} | dict(estimate.series)
    return replace(estimate, samples=run.samples, seconds=seconds, series=series)


def drive_once(
    method: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    on_progress: Callable[[float], None] | None = None,
) -> Estimate:
    """As `drive`, for an answer that someone is waiting for: a small exact one compiles nothing."""
    work = partial(drive, method, problem, budget, seed, on_progress)
    may_be_exact = method.guarantee is Guarantee.EXACT or method.delegates
    is_ours = problem.kind is Kind.NETWORK and not method.is_foreign
    return promptly(work) if may_be_exact and is_ours else work()


def prepare(method: Method, problem: Any) -> None:
    if problem.asks_joints and not method.delegates:
        from harness.running.joints.routes import marginals_for

        problem = marginals_for(method, problem)
    method.prepare(problem)


def start(method: Method, problem: Any, budget: Budget, seed: SeedSequence) -> Run:
    """Start a method. What a network's joints need beyond its marginals is added here, once."""
    if problem.asks_joints and not method.delegates:
        from harness.running.joints.routes import start_joints

        return start_joints(method, problem, budget, seed)
    return method.start(problem, budget, seed)


def paced(run: Run, budget: Budget, started: float) -> Iterator[tuple[float, float]]:
    """Advance a run to the end of its budget. Yield the share spent and the seconds, each time."""
    elapsed = working_seconds() - started
    seconds = budget.seconds or 0
    limit = seconds - min(run.summary_seconds, MAX_SUMMARY_SHARE * seconds)
    while not run.finished:
        spent = elapsed / limit if budget.seconds else run.samples / (budget.samples or 1)
        run.advance(min(spent, 1.0))
        before, elapsed = elapsed, working_seconds() - started
        yield spent, elapsed
        # Stop at whichever end of the next stretch is nearer to the limit.
        if budget.seconds and elapsed + (elapsed - before) / 2 >= limit:
            return


def _thinned(points: list[tuple[float, float]]) -> Series:
    """Keep the first and last points, and ever fewer between, as suits a log axis."""
    kept = np.unique(np.geomspace(1, len(points), MAX_SERIES_POINTS).round().astype(int)) - 1
    seconds, values = np.array(points)[kept].T
    return Series("seconds", seconds, values)
