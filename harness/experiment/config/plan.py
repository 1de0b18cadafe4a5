"""All that a config asks for, checked in full before anything runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from harness.checking.second_opinion import Check
from harness.errors import InputError
from harness.experiment.config.cases import Cases
from harness.experiment.config.grids import axes_of
from harness.experiment.config.method_entries import PlannedMethod, plan_methods
from harness.experiment.config.problem_entries import PlannedProblem, count_problems, plan_problems
from harness.experiment.config.schema import Config, Limits, Source
from harness.experiment.environment import software
from harness.problems.digest import digest_of
from harness.problems.limits import check_size
from harness.problems.problem import Problem
from harness.problems.tasks import described
from harness.problems.user_code.objects import UserObject
from harness.running.budget import Budget
from harness.running.method import Method
from harness.truth.blinding import why_declined

MAX_ROWS = 100_000
MAX_TRIALS = 10_000_000
MAX_ROW_ESTIMATES = 50_000_000  # over its cases and replicates: scoring them takes a few gigabytes


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedRow:
    """The replicates of one method on one problem at one budget."""

    name: str  # the problem's
    label: str  # the method's
    problem: Problem
    method: Method
    budget: Budget
    check: Check
    seed: int
    replicates: int
    limits: Limits
    skip_reason: str | None
    cases: Cases | None = None
    behaviour: str = ""  # a hash of what was seen of users' code

    @property
    def sources(self) -> tuple[UserObject, ...]:
        return (*self.problem.sources, *self.method.sources)

    @property
    def trials(self) -> int:
        return self.replicates * (len(self.cases) if self.cases else 1)

    @cached_property
    def key(self) -> str:
        """A hash of all that makes its trials' numbers."""
        budget = self.budget
        return digest_of(
            (self.cases or self.problem).digest,
            self.method.digest,
            [budget.samples, budget.seconds, budget.threads, budget.memory],
            self.check,
            self.seed,
            self.behaviour,
            software(with_peers=self.method.is_foreign),
        )

    @property
    def time_limit(self) -> float:
        return self.limits.trial_seconds(self.budget.seconds)


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    name: str
    config: Config
    source: Source
    problems: Sequence[PlannedProblem]
    methods: Sequence[PlannedMethod]
    rows: Sequence[PlannedRow]
    installed: str = ""  # a hash of every package, where users' code is run
    may_simulate: bool = False  # cases are added if its one problem has no exact answer
    chose_methods: bool = False  # the user named none


def make_plan(config: Config, source: Source, problems: Sequence[PlannedProblem] = ()) -> Plan:
    """`problems` are the config's problems, if they have already been loaded."""
    _check_size(config, source)
    problems = problems or plan_problems(config, source)
    methods = plan_methods(config, problems, source)
    rows: dict[tuple[str, str, str], PlannedRow] = {}
    for planned in problems:
        for entry in methods:
            with source.blaming(entry.key):
                for row in _rows(planned, entry, config):
                    if rows.setdefault((row.name, row.label, str(row.budget)), row) is not row:
                        raise InputError(
                            f"{row.label!r} is listed twice for {row.name} at {row.budget}. "
                            "Remove one, or give each its own label."
                        )
    digest = digest_of([(planned.cases or planned.problem).digest for planned in problems])
    if (trials := sum(row.trials for row in rows.values())) > MAX_TRIALS:
        raise InputError(
            f"the study has {trials:,} trials, one for each case and replicate of each row. "
            f"The limit is {MAX_TRIALS:,}."
        )
    return Plan(
        name=config.name or f"{problems[0].name.partition('(')[0][:60]}-{digest[:8]}",
        config=config,
        source=source,
        problems=problems,
        methods=methods,
        rows=list(rows.values()),
    )


def _check_size(config: Config, source: Source) -> None:
    """Refuse an outsize study from its config alone, before anything is loaded."""
    problems, rows, trials = count_problems(config, source), 0, 0
    for index, entry in enumerate(config.methods):
        with source.blaming(f"methods[{index}]"):
            points = prod(map(len, axes_of(entry.model_extra or {}).values()))
        budgets = entry.budget or config.budget
        count = problems * points * len(budgets.samples or budgets.seconds or ())
        count *= len(entry.threads or [config.threads]) * len(entry.check)
        rows, trials = rows + count, trials + count * (entry.replicates or config.replicates)
    if rows > MAX_ROWS or trials > MAX_TRIALS:
        raise InputError(
            f"{source.title}: the study has {trials:,} trials in {rows:,} rows of problem, method "
            f"and budget. The limits are {MAX_TRIALS:,} trials and {MAX_ROWS:,} rows."
        )


def _rows(planned: PlannedProblem, entry: PlannedMethod, config: Config) -> Iterator[PlannedRow]:
    if not entry.meets(planned):
        return
    problem, methods = planned.problem, entry.methods
    if (method := methods.get((problem.kind, problem.task))) is not None:
        skip_reason = why_declined(method, planned.example, config.seed)
    else:
        method = next(iter(methods.values()))
        skip_reason = f"is not a method for {described(problem.kind, problem.task)}"
    replicates = planned.entry.get("replicates") or entry.replicates
    if method.recorded_samples:
        replicates = 1
        skip_reason = skip_reason or (planned.cases and "has draws for one case only") or None
    if planned.cases:
        cells = replicates * len(planned.cases) * len(planned.cases.quantities)
        advice = "Ask for fewer cases or replicates."
        check_size(planned.name, cells, "estimates in one row", MAX_ROW_ESTIMATES, advice)
    # A method plans its tables for half of the hard limit, which leaves room for all else.
    share = {"threads": entry.threads, "memory": config.limits.memory // 2}
    budgets = [Budget(samples=samples, **share) for samples in entry.budgets.samples or ()]
    budgets += [Budget(seconds=seconds, **share) for seconds in entry.budgets.seconds or ()]
    for budget in budgets:
        yield PlannedRow(
            name=planned.name,
            label=entry.label,
            problem=problem,
            method=method,
            budget=budget,
            check=entry.check,
            seed=config.seed,
            replicates=replicates,
            cases=planned.cases,
            limits=config.limits,
            skip_reason=skip_reason,
        )
