"""One question, answered by one method."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.random import SeedSequence

from harness.api.answer import Answer
from harness.checking.second_opinion import Check, with_second_opinion
from harness.diagnostics.codes import Code
from harness.errors import Declined, InputError, NoAnswer
from harness.estimate import Estimate
from harness.experiment.config.choices import resolve
from harness.experiment.config.schema import Effort, Limits, Positive, Source, checked
from harness.experiment.execution.progress import Progress
from harness.methods.registry import default_name, make_method
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.load import load_problem
from harness.problems.problem import Problem
from harness.problems.tasks import MARGINAL_MAP, MARGINALS
from harness.running.budget import Budget
from harness.running.driver import drive_once, trial_seed
from harness.running.method import Method
from harness.running.precision import run_to_precision
from harness.truth.blinding import blinded, why_declined

# A sampler holds hundreds of numbers for each quantity. Past this, a worker's hard limit on memory
# is worth the second that it takes to start. A brief run would feel that second, and has less time
# in which to fill the memory.
MAX_UNGUARDED_QUANTITIES, MAX_BRIEFLY_UNGUARDED, BRIEF_SECONDS = 200_000, 1_000_000, 5.0
MENDED_BY_TIME = {Code.TOO_SHORT, Code.NOT_MIXED, Code.DRIFT}
EVIDENCE_BUDGET = Budget(samples=1, solving_seconds=0.2)  # in operations, so that it repeats
DEFAULT_PRECISION_SECONDS = 60.0  # the most that `precision` may take, when no budget is given


def query(
    model: object,
    evidence: Mapping[Any, Any] | None = None,
    *,
    method: Any = None,
    options: Mapping[str, Any] | None = None,
    samples: float | None = None,
    seconds: float | None = None,
    precision: float | None = None,
    task: str = "marginals",
    variables: Iterable[object] | None = None,
    top: int | None = None,
    seed: int = 0,
    threads: int = 1,
    evidence_file: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    expectations: Any = None,
    check: bool = True,
    cases: Any = None,
    out: str | PathLike[str] | None = None,
    **more_options: Any,
) -> Any:
    """Answer one question with one method: by default `auto`, which is exact where that fits.

    `model` is a catalog name, a file, FILE.py:NAME, or a pgmpy or PyMC model. `method` is a name,
    FILE.py:NAME, package.module:NAME, a function or a `Method`; its options go in `options`, or in
    further keywords. `parameters` are those of a model in the catalog. With `check`, the answer is
    held against an independent route, and is not `reliable` if that contradicts it. With
    `precision`, it samples until every 95% interval is that close, within any budget.

    It returns an `Answer`. With `cases`, a CSV file or a DataFrame with a row for each case, it
    returns `CaseAnswers`, and writes them to the CSV file `out` if that is given.

    Raises InputError for bad input, and Declined or NoAnswer when the budget buys no answer.
    """
    effort: dict[str, Any] = {
        "samples": samples,
        "seconds": seconds,
        "seed": seed,
        "threads": threads,
    }
    problem = load_problem(
        model,
        # Cases take the place of any evidence that lies beside a UAI model.
        evidence={} if cases is not None and evidence is None else evidence,
        evidence_file=evidence_file,
        task=task,
        variables=variables,
        expectations=expectations,
        parameters=parameters,
        top=top,
    )
    chosen = method_for(problem, method, {**(options or {}), **more_options})
    effort |= {"check": check, "precision": precision}
    if cases is not None:
        from harness.api.cases import query_cases  # which answers hard cases through this module

        return query_cases(problem, chosen, cases, effort, out, (model, evidence_file, method))
    if out is not None:
        raise InputError("`out` is for the answers to `cases`.")
    return answer_with(chosen, problem, effort, Progress(shown=False))


def method_for(problem: Problem, method: Any, options: Mapping[str, Any]) -> Method:
    """With no method named, take the first that the registry lists for the task."""
    pair = problem.kind, problem.task
    named = default_name(*pair) if method is None else method
    chosen = resolve(named, pairs=[pair]).make(*pair, options)
    if reason := why_declined(chosen, problem):
        raise InputError(f"{chosen.name} does not apply to {problem.name}: {reason.rstrip('.')}.")
    return chosen


def answer_with(
    method: Method, problem: Problem, effort: Mapping[str, Any], progress: Progress
) -> Answer:
    if isinstance(problem, RealProblem):
        problem = replace(problem, asks_shape=False)
    given = checked(QueryEffort, effort, Source("", Path()))
    query = _Query(method, problem, given.seed, progress)
    if given.precision:
        if not problem.task.is_expectation:
            raise InputError(f"`precision` is for probabilities and means, not for {problem.task}.")
        limit = given.budget(None if given.samples else DEFAULT_PRECISION_SECONDS)
        estimate, budget = run_to_precision(query.run, method, problem, given.precision, limit)
    else:
        for seconds in (
            [None] if given.seconds or given.samples else method.default_budgets(problem)
        ):
            estimate = query.run(budget := given.budget(seconds))
            if estimate.reliable or not MENDED_BY_TIME.issuperset(d.code for d in estimate.doubts):
                break
    estimate = query.checked(estimate, budget, given.check)
    if isinstance(problem, DiscreteProblem) and (problem.top > 1 or problem.task == MARGINAL_MAP):
        estimate = _with_log_evidence(estimate, problem)
    return Answer(estimate.answered_by or method.name, problem, estimate)


def _with_log_evidence(estimate: Estimate, problem: DiscreteProblem) -> Estimate:
    """Add it where it is exact and cheap, since it turns log values into probabilities."""
    question = problem.asking(MARGINALS, problem.free[:1].tolist())
    exact = make_method("exact", problem.kind, MARGINALS)
    try:
        found = drive_once(exact, question, EVIDENCE_BUDGET, SeedSequence(0))
    except Declined:
        return estimate
    return replace(estimate, log_evidence=found.log_evidence)


class QueryEffort(Effort):
    precision: Positive | None = None

    def budget(self, default_seconds: float | None) -> Budget:
        seconds = self.seconds or default_seconds
        return Budget(samples=self.samples, seconds=seconds, threads=self.threads)


class _Query:
    """Runs a method, and its second opinion, here or in a worker."""

    def __init__(self, method: Method, problem: Problem, seed: int, progress: Progress) -> None:
        self._method, self._progress = method, progress
        self._problem = blinded(problem, seed)
        self._seed_for = partial(trial_seed, seed, problem, method)

    def run(self, budget: Budget, number: int = 0) -> Estimate:
        method, progress = self._method, self._progress
        trial = method, self._problem, budget, self._seed_for(budget, number)
        progress.begin(method.name, 100)
        if method.is_foreign or self._is_large(budget):
            from harness.experiment.execution.trials import prepared_drive

            seconds = Limits().trial_seconds(budget.seconds) if method.is_foreign else inf
            return self._in_worker(prepared_drive, *trial, seconds=seconds)
        return drive_once(*trial, self._show_progress)

    def _show_progress(self, spent: float) -> None:
        if percent := int(100 * spent):  # none is spent while it compiles
            self._progress.reach(percent)

    def checked(self, estimate: Estimate, budget: Budget, check: Check) -> Estimate:
        given = estimate, self._method, self._problem, budget, self._seed_for(budget), check
        if check is not Check.NONE and self._is_large(budget) and not estimate.exact:
            return self._in_worker(with_second_opinion, *given, seconds=inf)
        return with_second_opinion(*given)

    def _is_large(self, budget: Budget) -> bool:
        is_brief = (budget.seconds or inf) < BRIEF_SECONDS
        most = MAX_BRIEFLY_UNGUARDED if is_brief else MAX_UNGUARDED_QUANTITIES
        return len(self._problem.quantities) > most

    def _in_worker(self, work: Callable[..., Estimate], *given: Any, seconds: float) -> Estimate:
        from harness.running.workers import LimitExceeded, Watch, call_limited

        watch = Watch(on_compile=self._progress.compiling)
        try:
            return call_limited(work, *given, seconds=seconds, memory=Limits().memory, watch=watch)
        except LimitExceeded as error:
            advice = "Try a smaller budget or model, or another method."
            raise NoAnswer(f"it {error}. {advice}") from None
