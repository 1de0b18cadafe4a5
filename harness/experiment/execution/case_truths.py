"""What a problem's cases are judged by: their exact answers, and their hidden draws."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, HarnessError, ImpossibleEvidence, NoAnswer
from harness.estimate import Estimate, Floats, Statistic, Truth
from harness.experiment.config.cases import Cases, SimulatedCases
from harness.experiment.execution.pools import Pool, call_in
from harness.kernels.compiler import working_seconds
from harness.methods.registry import make_method
from harness.problems.digest import keyed_seed
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.costs import MAX_LANES
from harness.running.driver import drive
from harness.running.workers import LimitExceeded, WorkerDied
from harness.scoring.study import StoredCases
from harness.truth.finder import find_truth
from harness.truth.finding import Finding, probability_truth
from harness.truth.simulation.stationary import smoothed_outcomes

MIN_CASE_SECONDS = 1.0  # that a case's truth may plan for, however many share the time
SIMULATING_SECONDS = 3600.0  # only a model that hangs needs this long
MAX_ROUGH_CASES = 100  # enough to find out a method that ignores the evidence
# The quickest method that heeds the evidence, with its options and samples. It need not be good.
ROUGH_METHODS: dict[Kind, tuple[str, dict[str, str], int]] = {
    Kind.NETWORK: ("belief-propagation", {}, 10),
    Kind.DENSITY: ("importance", {"proposal": "prior"}, 2000),
    Kind.TIME_SERIES: ("particle-filter", {}, 100),
}


def judge_cases(cases: Cases, pool: Pool, allowed: Any, seeks_truth: bool) -> StoredCases:
    stored = StoredCases(asked=cases.asked())
    if seeks_truth:
        try:
            stored = _with_truths(stored, cases, pool, allowed)
        except (NoAnswer, LimitExceeded, WorkerDied) as error:
            # The cases that happen to be easy would be no fair sample, so none is used.
            stored = replace(stored, no_truth_reason=f"not every case has one: {error}")
    if isinstance(cases, SimulatedCases):
        limits = {"seconds": SIMULATING_SECONDS, "memory": allowed["memory"]}
        stored = replace(stored, outcomes=call_in(pool, _outcomes, cases, **limits))
        with suppress(LimitExceeded, WorkerDied):
            *rough, own = call_in(pool, _rough_answers, cases, **allowed)
            stored = replace(stored, rough_answers=tuple(rough), own_log_evidence=own.log_evidence)
    return stored


def pooled_finding(stored: StoredCases) -> Finding:
    """Return a truth that holds each quantity's mean over the cases that ask it."""
    if (truth := stored.truth) is None or truth.values is None:
        return Finding(None, stored.no_truth_reason)
    values = np.ma.masked_where(~stored.asked, truth.values.reshape(stored.asked.shape))
    means = values.mean(0).filled(np.nan)
    return Finding(
        Truth(origin=truth.origin, route=truth.route, precision=truth.precision, values=means)
    )


def _with_truths(stored: StoredCases, cases: Cases, pool: Pool, allowed: Any) -> StoredCases:
    truth, log_evidences = call_in(pool, _truths, cases, allowed, **allowed)
    if cases.given.kind is Kind.NETWORK:
        # This raises if the routes differ. On every case, pgmpy would take longer than the study.
        call = partial(call_in, pool)
        first = find_truth(cases.problem(0), call=call, reference=False, **allowed).truth
        if first and first.origin.startswith("pgmpy, confirmed"):
            truth = replace(truth, origin=f"{truth.origin}, confirmed by pgmpy on the first case")
    return replace(stored, truth=truth, log_evidences=log_evidences)


def _truths(cases: Cases, allowed: Mapping[str, Any]) -> tuple[Truth, Floats]:
    """Return the truth of all the cases' quantities in one, and each case's log evidence."""
    share = max(allowed["seconds"] / len(cases), min(MIN_CASE_SECONDS, allowed["seconds"]))
    truths, started = [], working_seconds()
    for case in range(len(cases)):
        try:
            truths.append(_truth_of(cases.problem(case), share, allowed["memory"]))
        except (Declined, NoAnswer, ImpossibleEvidence) as error:
            kind = ImpossibleEvidence if isinstance(error, ImpossibleEvidence) else NoAnswer
            raise kind(f"{cases.named(case)}: {error}") from None
        spent = working_seconds() - started
        if (
            spent > allowed["seconds"] / 10
            and spent / len(truths) * len(cases) > allowed["seconds"]
        ):
            raise NoAnswer(
                f"they take {spent / len(truths):.2g} s each, and limits.truth_seconds allows "
                f"{allowed['seconds']:g} s for all"
            )
    return _joined(cases, truths), np.array([truth.log_evidence for truth in truths], float)


def _truth_of(problem: Problem, seconds: float, memory: int) -> Truth:
    if problem.kind is Kind.NETWORK:
        exact = make_method("exact", problem.kind, problem.task)
        answer = drive(exact, problem, Budget(seconds=seconds, memory=memory), SeedSequence(0))
        found = Truth(origin=exact.name, route=exact.name, log_evidence=answer.log_evidence)
        return probability_truth(replace(found, values=answer.values))
    finding = find_truth(problem, seconds=seconds, memory=memory, call=_called_here)
    if finding.truth is None or finding.truth.values is None:
        raise NoAnswer(finding.reason)
    return finding.truth


def _called_here(function: Any, /, *arguments: Any, **_: Any) -> Any:
    """This is a worker already, under the limits for all the cases."""
    return function(*arguments)


def _joined(cases: Cases, truths: list[Truth]) -> Truth:
    def stacked(name: str, default: float) -> Floats:
        table = np.full((len(cases), len(cases.quantities)), default)
        for case, truth in enumerate(truths):
            if (numbers := getattr(truth, name)) is not None:
                table[case, cases.places(case)] = numbers
        return table.ravel()

    # Each case's knots are given variables of their own.
    variables = np.count_nonzero(cases.quantities.statistic == Statistic.MEAN)
    knots = [
        truth.cdf_knots + np.array([[case * variables], [0], [0]])
        for case, truth in enumerate(truths)
        if truth.cdf_knots is not None
    ]
    coarsest = max(truths, key=lambda truth: truth.precision)
    return Truth(
        origin=coarsest.origin,
        route=coarsest.route,
        precision=coarsest.precision,
        values=stacked("values", np.nan),
        draw_variances=stacked("draw_variances", np.nan),
        scales=stacked("scales", 1.0),
        cdf_knots=np.hstack(knots) if len(knots) == len(truths) else None,
    )


def _outcomes(cases: SimulatedCases) -> Floats:
    blocks = batched(map(cases.simulator.case, range(len(cases))), MAX_LANES)
    return np.vstack(
        [
            smoothed_outcomes(block, cases.request.sweeps, keyed_seed(cases.seed, "chain", index))
            for index, block in enumerate(blocks)
        ]
    )


def _rough_answers(cases: SimulatedCases) -> list[Estimate]:
    """Answer the first cases, and then the user's own."""
    given = cases.given
    problems = [*map(cases.problem, range(min(len(cases), MAX_ROUGH_CASES))), given]
    name, options, samples = ROUGH_METHODS[given.kind]
    answers = [Estimate()] * len(problems)
    for index, problem in enumerate(problems):
        if isinstance(problem, DiscreteProblem) and not problem.has_evidence:
            continue
        with suppress(HarnessError):
            method = make_method(name, given.kind, given.task, options)
            found = drive(method, problem, Budget(samples=samples), SeedSequence(index))
            # The scale of soft evidence is arbitrary, so its log evidence says nothing.
            is_soft = isinstance(problem, DiscreteProblem) and problem.likelihoods
            answers[index] = Estimate(
                values=found.values,
                cdf_points=found.cdf_points,
                log_evidence=None if is_soft else found.log_evidence,
            )
    return answers
