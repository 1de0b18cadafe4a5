"""One question, asked of each case in a table."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import inf, nan
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from harness.api.answer import Answer
from harness.api.case_answers import (
    SUMMARY_COLUMNS,
    AnswerRows,
    Block,
    CaseAnswers,
    Numbers,
    csv_text,
)
from harness.api.query import QueryEffort, answer_with
from harness.errors import HarnessError, ImpossibleEvidence, InputError
from harness.estimate import Estimate, Statistic
from harness.experiment.config.schema import Source, checked
from harness.experiment.execution.progress import Progress
from harness.kernels.compiler import working_seconds
from harness.methods.discrete.auto import Auto
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.exact.many_cases import CaseLanes, CasePlan, plan_cases
from harness.methods.discrete.exact.planning import Planner, planning_operations
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.cases import read_cases
from harness.problems.formats.text import typed_path
from harness.problems.limits import MAX_DATA_CELLS, check_size
from harness.problems.problem import Problem
from harness.problems.tasks import JOINT, MARGINALS
from harness.report.files import replacing
from harness.running.budget import Budget
from harness.running.method import Method

QUERY_OPERATIONS = 1.2e6  # to pose, plan and report one small case on its own
PRICED_CASES = 5
IMPOSSIBLE = "the evidence is impossible: it has probability zero."


def query_cases(
    problem: Problem,
    method: Method,
    cases: Any,
    effort: Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    inputs: Iterable[object] = (),
) -> CaseAnswers:
    """`inputs` are whatever else the user named, since `out` must not be the file of any."""
    batch = Batch(problem, method, cases, effort)
    if out is None:
        size = len(batch.answers) * len(batch.answers.labels)
        check_size("the answers", size, "numbers", MAX_DATA_CELLS, "Write them to `out`.")
    answers = batch.run(Progress(), out, inputs, keeps_numbers=out is None)
    if answers.warnings:
        logging.getLogger(__name__).warning("%r", answers)
    return answers


class Batch:
    """The problem holds the evidence that the cases share, and the budget is for each case."""

    def __init__(
        self, problem: Problem, method: Method, cases: Any, effort: Mapping[str, Any]
    ) -> None:
        self._started = working_seconds()
        if not isinstance(problem, DiscreteProblem):
            raise InputError(f"cases need a discrete network, and {problem.name} is not one.")
        checked(QueryEffort, effort, Source("", Path()))
        self._problem, self._method, self._effort, self._source = problem, method, effort, cases
        self._table = table = read_cases(cases, problem.model)
        self._causes = table.causes
        self._observers = np.zeros(len(problem.model.variables), np.int64)
        self._observers[table.variables] = np.count_nonzero(table.cells >= 0, axis=0)
        for variable in (*problem.evidence, *problem.likelihoods):
            if self._observers[variable]:
                raise InputError(
                    f"{table.origin} and the shared evidence both observe "
                    f"{problem.model.variables[variable]!r}. Leave it out of one of them."
                )
        quantities = problem.quantities
        if problem.expectations:
            raise InputError("cases cannot take expectations. Ask for the joint instead.")
        self._asked = np.flatnonzero(quantities.asked)
        labels = [
            (quantities.variables[quantities.variable[place]], quantities.state[place])
            for place in self._asked.tolist()
        ]
        self._places = {label: place for place, label in enumerate(labels)}
        self.answers = CaseAnswers(problem, table, labels, [])

    def run(
        self,
        progress: Progress,
        out: str | PathLike[str] | None,
        inputs: Iterable[object],
        *,
        keeps_numbers: bool = False,
        on_block: Callable[[Block], None] = lambda block: None,
    ) -> CaseAnswers:
        answers, files = self.answers, list[tuple[Any, Callable[[Block], str]]]()
        with progress, ExitStack() as stack:
            if out is not None:
                targets = _targets(out, (self._source, self._problem.model.source, *inputs))
                main, summary = (stack.enter_context(replacing(path)) for path in targets)
                main.write((rows := AnswerRows(answers)).header)
                summary.write(csv_text([SUMMARY_COLUMNS]))
                files = [(main, rows.of), (summary, lambda b: csv_text(answers.summary_rows(b)))]
            progress.begin("cases", len(answers))
            plan, one_by_one = self._plan(), (self._alone(case) for case in range(len(answers)))
            for block in self._on_lanes(plan) if plan else one_by_one:
                for file, text_of in files:
                    file.write(text_of(block))
                on_block(block)
                answers.blocks.append(block if keeps_numbers else _without_numbers(block))
                progress.reach(block.cases.stop)
        seconds = working_seconds() - self._started
        return replace(answers, seconds=seconds, is_written=not keeps_numbers)

    def _plan(self) -> CasePlan | None:
        """Return a plan for the lanes, unless cases are better answered one by one."""
        problem, method, count = self._problem, self._method, len(self._table) - len(self._causes)
        if not (isinstance(method, Auto | Exact) and method.max_table is None):
            return None
        if problem.task != MARGINALS or not count or not len(problem.free):
            return None
        plan = plan_cases(problem, self._observers[problem.free], count)
        alone = QUERY_OPERATIONS + planning_operations(problem.graph)
        if alone < plan.operations < inf:
            # Alone, a case gains from slicing out what it observes and pruning the rest.
            spread = np.linspace(0, len(self._table) - 1, PRICED_CASES).astype(int).tolist()
            alone += sum(map(self._price, spread)) / PRICED_CASES
        return plan if plan.operations <= alone else None

    def _price(self, case: int) -> float:
        planner = Planner(Budget(seconds=Exact.default_seconds), SeedSequence(0))
        try:
            return planner.survey(self._posed(case)).operations
        except ImpossibleEvidence:
            return 0.0

    def _on_lanes(self, plan: CasePlan) -> Iterator[Block]:
        problem, lanes = self._problem, CaseLanes(plan, len(self._table))
        owners = problem.quantities.variable[self._asked]
        fields = Answer(Exact.name, problem, Estimate(exact=True)).to_dict() | {"seconds": None}
        for first in range(0, len(self._table), lanes.width):
            observed = self._table.states_of(slice(first, first + lanes.width)).T[problem.free]
            marginals, log_evidence = lanes.answer(observed.astype(np.int64))
            values, is_listed = marginals[self._asked].T, (observed[owners] < 0).T
            is_listed |= problem.wanted is not None
            if problem.is_directed and not problem.has_evidence:
                log_evidence[(observed < 0).all(axis=0)] = 0.0  # and not its rounding error
            is_impossible = (log_evidence == -inf).tolist()
            failed = [
                lane
                for lane, flag in enumerate(is_impossible)
                if flag or first + lane in self._causes
            ]
            for before, end in pairwise([-1, *failed, len(log_evidence)]):
                if (part := slice(before + 1, end)).start < end:
                    numbers = Numbers(values[part], None, is_listed[part])
                    yield Block(first + part.start, log_evidence[part], fields, numbers)
                if end < len(log_evidence):
                    yield self._failed(first + end, self._causes.get(first + end, IMPOSSIBLE))

    def _alone(self, case: int) -> Block:
        if case in self._causes:
            return self._failed(case, self._causes[case])
        try:
            answer = answer_with(
                self._method, self._posed(case), self._effort, Progress(shown=False)
            )
        except ImpossibleEvidence:
            return self._failed(case, IMPOSSIBLE)
        except HarnessError as error:
            return self._failed(case, f"{self._method.name} has no answer: {error}")
        log_evidence = np.array([nan if answer.log_evidence is None else answer.log_evidence])
        numbers = None if self._problem.task.is_optimum else self._numbers(case, answer)
        return Block(case, log_evidence, answer.to_dict(), numbers)

    def _posed(self, case: int) -> DiscreteProblem:
        return self._problem.in_case(self._table.evidence(case))

    def _numbers(self, case: int, answer: Answer) -> Numbers:
        seen, labels = self._table.evidence(case), self.answers.labels
        is_seen = np.array([variable in seen for variable, _ in labels], bool)
        is_state = [seen.get(variable) == state for variable, state in labels]
        values, errors = np.where(is_seen, is_state, nan), np.where(is_seen, 0.0, nan)
        entries = answer.entries(Statistic.PROBABILITY)
        for cell, (variable, state, value, error) in enumerate(entries):
            place = cell if self._problem.task == JOINT else self._places.get((variable, state))
            if place is not None:
                values[place], errors[place] = value, nan if error is None else error
        is_listed = ~is_seen | (self._problem.wanted is not None)
        return Numbers(values[None], None if answer.exact else errors[None], is_listed[None])

    def _failed(self, case: int, cause: str) -> Block:
        log_evidence = np.array([-inf if cause == IMPOSSIBLE else nan])
        return Block(case, log_evidence, self._no_answer, cause=cause)

    @cached_property
    def _no_answer(self) -> dict[str, Any]:
        fields = Answer(self._method.name, self._problem, Estimate()).to_dict()
        return fields | {"reliable": False, "samples": None, "seconds": None}


def _without_numbers(block: Block) -> Block:
    kept = {key: block.fields[key] for key in SUMMARY_COLUMNS if key in block.fields}
    return block._replace(fields=kept, numbers=None)


def summary_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.summary.csv")


def _targets(out: str | PathLike[str], inputs: Iterable[object]) -> list[Path]:
    named = [str(given) for given in inputs if isinstance(given, str | PathLike)]
    # A model or a method may be named as FILE.py:NAME.
    paths = [typed_path(text) for name in named for text in (name, name.rpartition(":")[0])]
    targets = [typed_path(out)]
    targets += [summary_path(targets[0])] if targets[0].name else []
    for target in filter(Path.exists, targets):
        if not target.is_file():
            raise InputError(f"{target} is not a file. Name one for the answers, as answers.csv.")
        if any(path.is_file() and target.samefile(path) for path in paths):
            raise InputError(f"{target} is an input of this query. Write the answers elsewhere.")
    targets[0].parent.mkdir(parents=True, exist_ok=True)
    return [target.resolve() for target in targets]
