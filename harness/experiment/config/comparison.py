"""The config that `compare` writes for one question."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, InputError, did_you_mean
from harness.experiment.config.cases import TASKS, Cases
from harness.experiment.config.choices import resolve
from harness.experiment.config.plan import Plan, make_plan
from harness.experiment.config.problem_entries import plan_problems
from harness.experiment.config.schema import Config, Limits, MethodEntry, Source, checked
from harness.experiment.execution.progress import tell
from harness.methods.plugins import working_plugins
from harness.methods.registry import method_class, method_classes, names
from harness.methods.sequential.recursion import MAX_SHORT_STEPS
from harness.problems.continuous.hierarchical import Hierarchical
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.problem import Problem
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import Kind
from harness.running.costs import OPERATIONS_PER_SECOND, sample_operations
from harness.running.method import REQUIRED
from harness.truth.blinding import why_declined

SECONDS = 0.2
LARGE_SECONDS, LARGE_DIMENSION = 2.0, 30
LARGE_STUDY_SECONDS = 160  # each worker and each peer must also compile such a model
REPLICATES = 10
PEER_REPLICATES = 4
SECONDS_PER_ROW = 10.0
SECONDS_FOR_CASES = 40.0  # for one pass of all the methods over the cases that a user gives
MIN_CASE_SECONDS, MIN_CASE_SAMPLES = 0.005, 10_000  # with less, setting up is all that is compared
# These leave time, within two minutes, to read the model and to write the report.
HURRIED_LIMITS = {"seconds": 20, "truth_seconds": 20, "study_seconds": 100}


def plan_comparison(
    entry: Mapping[str, Any],
    methods: Sequence[Any],
    *,
    options: Mapping[str, Any],
    samples: object,
    seconds: object,
    seed: object,
    truth_seconds: object = None,
) -> Plan:
    source = Source("", Path())
    is_default = samples is None and seconds is None
    budget = {"seconds": SECONDS} if is_default else {"samples": samples, "seconds": seconds}
    draft = {"seed": seed, "budget": budget, "problems": [entry], "methods": ["auto"]}
    config = checked(Config, draft, source)
    problems = plan_problems(config, source)
    problem, cases = problems[0].example, problems[0].cases
    entries = [_entry(method, problem) for method in methods or _applicable(problem, not cases)]
    longest = max(config.budget.seconds or [SECONDS])
    if is_default:
        longest = _case_seconds(cases, len(entries)) if cases else _default_seconds(problem)
        draft["budget"] = {"seconds": longest}
    replicates = max(PEER_REPLICATES, min(REPLICATES, int(SECONDS_PER_ROW / longest)))
    if cases:  # they average out the noise, and a second pass tells the bias from the variance
        replicates = 2
    # A user who names the seconds, or both the samples and the methods, has chosen the wait.
    is_hurried = seconds is None and (samples is None or not methods)
    limits: dict[str, float] = dict(HURRIED_LIMITS) if is_hurried else {}
    if is_hurried and _default_seconds(problem) > SECONDS:
        limits["study_seconds"] = LARGE_STUDY_SECONDS
    if truth_seconds is not None:
        allowed = checked(Limits, {"truth_seconds": truth_seconds}, source).truth_seconds
        if is_hurried:  # the trials keep their share
            limits["study_seconds"] += max(allowed - limits["truth_seconds"], 0)
        limits["truth_seconds"] = allowed
    draft |= {
        "replicates": replicates,
        "limits": limits,
        "methods": _with_options(entries, options, problem) if options else entries,
    }
    plan = make_plan(checked(Config, draft, source), source, problems)
    may_simulate = not cases and problem.task in TASKS and not problems[0].truth
    return replace(plan, may_simulate=may_simulate, chose_methods=not methods)


def _default_seconds(problem: Problem) -> float:
    """A fifth of a second adapts no chain to a large density, and filters no long series."""
    if isinstance(problem, SequentialProblem):
        return LARGE_SECONDS if problem.model.steps > MAX_SHORT_STEPS else SECONDS
    if not isinstance(problem, ContinuousProblem) or not problem.task.is_expectation:
        return SECONDS
    is_sampled = isinstance(problem.model, PymcModel | Hierarchical)
    return LARGE_SECONDS if is_sampled and problem.model.dimension > LARGE_DIMENSION else SECONDS


def _case_seconds(cases: Cases, methods: int) -> float:
    """Shorten the runs until all the cases fit, as long as a run can still tell something."""
    problem = cases.problem(0)
    if problem.kind is Kind.DENSITY:
        return _default_seconds(problem)
    least = MIN_CASE_SAMPLES * sample_operations(problem) / OPERATIONS_PER_SECOND
    fitting = max(SECONDS_FOR_CASES / len(cases) / methods, least, MIN_CASE_SECONDS)
    return float(f"{min(fitting, SECONDS):.1g}")


def _applicable(problem: Problem, with_peers: bool) -> Iterator[str]:
    """Peers come last, so that their long compiles cannot use up the others' time."""
    pair = problem.kind, problem.task
    ours = [each() for each in method_classes(*pair) if not _needs_options(each)]
    ours = [method for method in ours if not why_declined(method, problem)]
    yield from (method.name for method in ours if not method.is_foreign)
    for plugin in working_plugins(tell):
        try:
            is_ready = plugin.serves(*pair) and not _needs_options(plugin)
            if is_ready and not why_declined(plugin.with_options({}), problem):
                yield plugin.name
        except HarnessError as error:
            tell(f"warning: the plugin {plugin.name!r} is left out: {error}")
    yield from (method.name for method in ours if method.is_foreign and with_peers)


def _needs_options(method: Any) -> bool:
    return any(default is REQUIRED for default in method.option_defaults().values())


def _entry(method: Any, problem: Problem) -> Mapping[str, Any]:
    if isinstance(method, str) and method in names():
        is_peer = method_class(method, problem.kind, problem.task).is_foreign
        return {"method": method, "replicates": PEER_REPLICATES if is_peer else None}
    return MethodEntry.spelled_out(method)


def _with_options(
    entries: Sequence[Mapping[str, Any]], options: Mapping[str, Any], problem: Problem
) -> list[dict[str, Any]]:
    """Give each option to all the methods that have it."""
    pair = problem.kind, problem.task
    own = [resolve(each.get("method"), pairs=[pair]).option_names(*pair) for each in entries]
    known = [name for listed in own for name in listed]
    for name in (name for name in options if name not in known):
        raise InputError(f"none of the methods has an option {name!r}. {did_you_mean(name, known)}")
    return [
        {name: options[name] for name in listed if name in options} | dict(entry)
        for entry, listed in zip(entries, own, strict=True)
    ]
