"""The truth for a discrete problem, by every route that can reach it.

pgmpy is the truth wherever it answers, and `exact` must then agree with it. Elsewhere `exact`
stands in, then `model-counting`, which may give ln Z alone, and failing that a published solution.
For `map`, the integer program takes pgmpy's place on all but small models. The origin says which.
A wide model whose tables have a solvable structure needs none of those.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate, Truth
from harness.methods.discrete.counting.model_counting import ModelCounting
from harness.methods.discrete.exact import Exact
from harness.methods.registry import make_method
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.published import DIGITS, Published, read_published
from harness.problems.tasks import MAP, MARGINALS, Kind
from harness.running.budget import Budget
from harness.running.driver import drive_once
from harness.running.method import Method
from harness.running.pilots import evidence_error
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.finding import GRACE, Finding, LimitedCall, TruthsDisagree, probability_truth
from harness.truth.pgmpy_route import pgmpy_answer, pgmpy_declines
from harness.truth.wide.noisy_or import noisy_or_answer
from harness.truth.wide.structure import by_structure, may_have_structure

AGREEMENT = 1e-9
LOG_ROUNDING = 1e-13  # relative: a large log cannot be held to within AGREEMENT
CROSS_CHECK_SECONDS = 3.0  # for a route that only confirms, and could spend any time on it
PUBLISHED_PRECISION = 10.0**-DIGITS
PUBLISHED_AGREES = "the published solution agrees"


class _Route(NamedTuple):
    name: str
    answer: Estimate | None
    reason: str = ""  # why it has no answer


def solve(problem: DiscreteProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    def attempt(
        name: str, function: Callable[..., Estimate], *arguments: Any, planned: float = seconds
    ) -> _Route:
        try:
            arguments = (*arguments, problem, planned, memory)
            return _Route(name, call(function, *arguments, seconds=GRACE * seconds, memory=memory))
        except (Declined, NoAnswer, LimitExceeded, WorkerDied) as error:
            return _Route(name, None, str(error).rstrip("."))

    structural = Finding(None)
    if may_have_structure(problem):
        with suppress(LimitExceeded, WorkerDied):
            question = problem, seconds, memory
            structural = call(by_structure, *question, seconds=GRACE * seconds, memory=memory)
    if structural.truth:
        return structural
    exact = attempt("exact", _proven_answer, Exact())
    is_noisy_or = exact.answer and exact.answer.details.get("route") == "noisy-or"
    if exact.answer and is_noisy_or and problem.task == MARGINALS:
        name, planned = "a sum over the explained findings", min(seconds, CROSS_CHECK_SECONDS)
        if second := attempt(name, noisy_or_answer, planned=planned).answer:
            truth = _agreed(problem, [(exact.name, exact.answer), (name, second)])
            return Finding(probability_truth(truth))
    reason = pgmpy_declines(problem, seconds)
    if not exact.answer and not problem.is_directed:
        reason = reason or "the model is too wide"
    routes = [_Route("pgmpy", None, reason) if reason else attempt("pgmpy", pgmpy_answer), exact]
    if problem.task == MAP and not routes[0].answer:
        planned = min(seconds, CROSS_CHECK_SECONDS) if exact.answer else seconds
        program = make_method("integer-program", Kind.NETWORK, MAP)
        routes = [exact, attempt(program.name, _proven_answer, program, planned=planned)]
    counting = ModelCounting()
    is_unsolved = problem.task == MARGINALS and not any(route.answer for route in routes)
    if is_unsolved and not counting.declines(problem):
        routes.append(attempt(counting.name, _proven_answer, counting))
    failures = "; ".join(f"{route.name}: {route.reason}" for route in routes if not route.answer)
    answers = [(name, answer) for name, answer, _ in routes if answer]
    published = read_published(problem) if problem.task == MARGINALS else None
    if answers:
        truth = _agreed(problem, answers)
        remarks = [failures, _against_published(truth, published) if published else ""]
        if published and truth.values is None and remarks[1] == PUBLISHED_AGREES:
            truth = _with_published_marginals(truth, published)
    elif published:
        truth, remarks = _published_truth(published), [failures]
    else:
        return Finding(None, "; ".join(filter(None, (structural.reason, failures))))
    if any(remarks):
        truth = replace(truth, origin=f"{truth.origin} ({'; '.join(filter(None, remarks))})")
    return Finding(probability_truth(truth))


def _proven_answer(
    method: Method, problem: DiscreteProblem, seconds: float, memory: int
) -> Estimate:
    answer = drive_once(method, problem, Budget(seconds=seconds, memory=memory), SeedSequence(0))
    if not answer.exact and evidence_error(answer) > 0:
        raise NoAnswer(f"it found no proof in {seconds:g} s")
    return answer


def _agreed(problem: DiscreteProblem, answers: list[tuple[str, Estimate]]) -> Truth:
    """Return the first route's answer, once the others have confirmed it."""
    (name, first), others = answers[0], answers[1:]
    for other_name, other in others:
        if difference := _difference(problem, first, other):
            raise TruthsDisagree(
                f"{problem.name}: {name} and {other_name} disagree on {difference}. One of them "
                "is at fault, so nothing was scored. Please report this, with the model."
            )
    confirmed = f", confirmed by {' and '.join(dict(others))}" if others else ""
    return Truth(
        origin=name + confirmed,
        route="" if others or name == "pgmpy" else name,
        values=first.values,
        precision=AGREEMENT,
        log_evidence=first.log_evidence,
        assignment=first.assignment,
        map_log_value=first.map_log_value,
    )


def _difference(problem: DiscreteProblem, one: Estimate, other: Estimate) -> str | None:
    """Name a quantity on which two answers differ. Best assignments may, as there can be ties."""
    if one.values is not None and other.values is not None:
        agrees = np.abs(one.values - other.values) <= AGREEMENT
        for index in np.flatnonzero(problem.quantities.asked & ~agrees)[:1]:
            pair = f"{one.values[index]:.12g} against {other.values[index]:.12g}"
            return f"{problem.quantities.describe(index)}: {pair}"
    for what, a, b in (
        ("the log evidence", one.log_evidence, other.log_evidence),
        ("the best log value", one.map_log_value, other.map_log_value),
    ):
        if a is not None and b is not None and not abs(a - b) <= AGREEMENT + LOG_ROUNDING * abs(a):
            return f"{what}: {a:.15g} against {b:.15g}"
    return None


def _published_truth(published: Published) -> Truth:
    return Truth(
        origin=f"published solution {' and '.join(path.name for path in published.files)}",
        values=published.marginals,
        precision=PUBLISHED_PRECISION,
        log_evidence=published.log_evidence,
    )


def _with_published_marginals(truth: Truth, published: Published) -> Truth:
    if published.marginals is None:
        return truth
    whole = _published_truth(published)
    origin = f"{whole.origin}, with the log evidence from {truth.origin}"
    return replace(whole, origin=origin, log_evidence=truth.log_evidence)


def _against_published(truth: Truth, published: Published) -> str:
    """A file beside the model may be stale or approximate, so it cannot overrule a computation."""
    if published.marginals is not None and truth.values is not None:
        error = np.nan_to_num(np.abs(published.marginals - truth.values)).max(initial=0)
        if error > PUBLISHED_PRECISION:
            return f"the published marginals are off by up to {error:.2g}"
    if published.log_evidence is not None and truth.log_evidence is not None:
        error = abs(published.log_evidence - truth.log_evidence)
        if error > published.log_evidence_precision:
            return f"the published log evidence is off by {error:.2g}"
    return PUBLISHED_AGREES
