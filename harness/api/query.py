"""One question, answered by one method."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.random import SeedSequence

from harness.api.answer import Answer
from harness.checking.second_opinion import Check, with_second_opinion
from harness.diagnostics.codes import Code
from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate
from harness.experiment.config.choices import resolve
from harness.experiment.config.schema import Effort, Limits, Source, checked
from harness.experiment.execution.progress import Progress
from harness.methods.registry import default_name
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.load import load_problem
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.driver import drive, trial_seed
from harness.running.method import Method
from harness.truth.blinding import blinded, why_declined

# A sampler holds hundreds of numbers for each quantity. Past this, a worker's hard limit on memory
# is worth the second that it takes to start. A brief run would feel that second, and has less time
# in which to fill the memory.
MAX_UNGUARDED_QUANTITIES, MAX_BRIEFLY_UNGUARDED, BRIEF_SECONDS = 200_000, 1_000_000, 5.0
MENDED_BY_TIME = {Code.TOO_SHORT, Code.NOT_MIXED, Code.DRIFT}


def query(
    model: object,
    evidence: Mapping[Any, Any] | None = None,
    *,
    method: Any = None,
    options: Mapping[str, Any] | None = None,
    samples: float | None = None,
    seconds: float | None = None,
    task: str = "marginals",
    variables: Iterable[object] | None = None,
    top: int | None = None,
    seed: int = 0,
    threads: int = 1,
    evidence_file: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    expectations: Any = None,
    check: bool = True,
    **more_options: Any,
) -> Answer:
    """Answer one question with one method: by default `auto`, which is exact where that fits.

    `model` is a catalog name, a file, FILE.py:NAME, or a pgmpy or PyMC model. `method` is a name,
    FILE.py:NAME, package.module:NAME, a function or a `Method`; its options go in `options`, or in
    further keywords. `parameters` are those of a model in the catalog. With `check`, the answer is
    held against an independent route, and is not `reliable` if that contradicts it.

    Raises InputError for bad input, and Declined or NoAnswer when the budget buys no answer.
    """
    effort = {"samples": samples, "seconds": seconds, "seed": seed, "threads": threads}
    problem = load_problem(
        model,
        evidence=evidence,
        evidence_file=evidence_file,
        task=task,
        variables=variables,
        expectations=expectations,
        parameters=parameters,
        top=top,
    )
    chosen = method_for(problem, method, {**(options or {}), **more_options})
    return answer_with(chosen, problem, effort | {"check": check}, Progress(shown=False))


def method_for(problem: Problem, method: Any, options: Mapping[str, Any]) -> Method:
    """With no method named, take the first that the registry lists for the task."""
    named = default_name(problem.kind, problem.task) if method is None else method
    chosen = resolve(named).make(problem.kind, problem.task, options)
    if reason := why_declined(chosen, problem):
        raise InputError(f"{chosen.name} does not apply to {problem.name}: {reason.rstrip('.')}.")
    return chosen


def answer_with(
    method: Method, problem: Problem, effort: Mapping[str, Any], progress: Progress
) -> Answer:
    if isinstance(problem, RealProblem):
        problem = replace(problem, asks_shape=False)
    given = checked(Effort, effort, Source("", Path()))
    is_given = given.seconds or given.samples
    for seconds in [given.seconds] if is_given else method.default_budgets(problem):
        budget = Budget(samples=given.samples, seconds=seconds, threads=given.threads)
        estimate = _estimate(method, problem, budget, given, progress)
        if estimate.reliable or any(doubt.code not in MENDED_BY_TIME for doubt in estimate.doubts):
            break
    return Answer(estimate.answered_by or method.name, problem, estimate)


def _estimate(
    method: Method, problem: Problem, budget: Budget, given: Effort, progress: Progress
) -> Estimate:
    seed = trial_seed(given.seed, problem, method, budget)
    progress.begin(method.name, 100)
    handed = blinded(problem, given.seed)
    is_brief = (budget.seconds or inf) < BRIEF_SECONDS
    most = MAX_BRIEFLY_UNGUARDED if is_brief else MAX_UNGUARDED_QUANTITIES
    if method.is_foreign or len(problem.quantities.variable) > most:
        return _in_worker(method, handed, budget, seed, given.check, progress)
    estimate = drive(method, handed, budget, seed, lambda spent: progress.reach(int(100 * spent)))
    return with_second_opinion(estimate, method, handed, budget, seed, given.check)


def _in_worker(
    method: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    check: Check,
    progress: Progress,
) -> Estimate:
    from harness.experiment.execution.trials import prepared_drive
    from harness.running.workers import LimitExceeded, Watch, call_limited

    limits = Limits()
    try:
        return call_limited(
            prepared_drive,
            *(method, problem, budget, seed, check),
            seconds=limits.trial_seconds(budget.seconds) if method.is_foreign else inf,
            memory=limits.memory,
            watch=Watch(on_compile=progress.compiling),
        )
    except LimitExceeded as error:
        raise NoAnswer(f"it {error}. Try a smaller budget or model, or another method.") from None
