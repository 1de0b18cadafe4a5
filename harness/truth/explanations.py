"""The truth for marginal MAP, and for the K best explanations.

pgmpy gives the whole joint where that is small, and `exact` must then agree with it. Elsewhere a
proof by `auto` stands in, and failing that a published solution, whose value is computed here.
"""

from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate, Explanation, Floats, Truth
from harness.methods.discrete.decoding.auto import AutoDecoding
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.exact.explanations import listing, summed_log_value
from harness.problems.discrete.explanations import is_maximised, log_values_of
from harness.problems.discrete.factors import log_of
from harness.problems.discrete.joint import cell_count
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.published import read_published_assignment
from harness.problems.tasks import MARGINAL_MAP
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.discrete import AGREEMENT, LOG_ROUNDING
from harness.truth.finding import GRACE, Finding, LimitedCall, TruthsDisagree
from harness.truth.pgmpy_route import MAX_AXES, MAX_JOINT_STATES, Queries

MIN_CHANCE = 1e-18  # pgmpy multiplies plain numbers, so it may lose digits of a smaller cell
PUBLISHED_SLACK = 1e-6


def solve(problem: DiscreteProblem, *, seconds: float, memory: int, call: LimitedCall) -> Finding:
    failures = []

    def attempt(name: str, function: Callable[..., Estimate]) -> Estimate | None:
        try:
            return call(function, problem, seconds, memory, seconds=GRACE * seconds, memory=memory)
        except (Declined, NoAnswer, LimitExceeded, WorkerDied) as error:
            failures.append(f"{name}: {str(error).rstrip('.')}")
            return None

    def finding(origin: str, found: Estimate, route: str = "") -> Finding:
        truth = Truth(
            origin=f"{origin} ({'; '.join(failures)})" if failures else origin,
            route=route,
            precision=AGREEMENT,
            assignment=found.assignment,
            map_log_value=found.map_log_value,
            explanations=found.explanations,
        )
        return Finding(truth)

    if exact := attempt("exact", partial(_answer, Exact())):
        maximised = problem.free[is_maximised(problem)].tolist()
        if len(maximised) > MAX_AXES or cell_count(problem.model, maximised) > MAX_JOINT_STATES:
            failures.append("pgmpy: the joint distribution is too large")
        elif maximised and (theirs := attempt("pgmpy", _by_pgmpy)):
            _require_agreement(problem, theirs, exact)
            if len(theirs.explanations) == len(exact.explanations):
                return finding("pgmpy, confirmed by exact", theirs)
            failures.append("pgmpy: it confirms the first, and the rest are too improbable for it")
        return finding("exact", exact, "exact")
    searched = attempt("auto", partial(_answer, AutoDecoding()))
    if searched and searched.exact:
        return finding(name := searched.answered_by or "auto", searched, name)
    failures += ["auto: it found no proof"] * bool(searched)
    is_published = problem.task == MARGINAL_MAP and problem.top == 1
    published = read_published_assignment(problem) if is_published else None
    if published and (given := attempt(published[0].name, partial(_valued, published[1]))):
        rival = -inf if not searched or searched.lower_bound is None else searched.lower_bound
        if log_values_of(given)[0] > rival - PUBLISHED_SLACK:
            return finding(f"published solution {published[0].name}", given)
        failures.append(f"{published[0].name}: it is not optimal")
    return Finding(None, "; ".join(failures))


def best_cells(problem: DiscreteProblem, log_joint: Floats) -> Estimate:
    """Rank a table of log values, which has an axis for each maximised variable."""
    maximised = is_maximised(problem)
    cells = np.argsort(-log_joint, axis=None, kind="stable")
    cells = cells[log_joint.ravel()[cells] > -inf]
    states, asked = np.unravel_index(cells, log_joint.shape), problem.is_asked[maximised]
    # Of the cells that agree on the asked variables, only the best counts.
    keys = np.ravel_multi_index(np.array(states) * asked[:, None], log_joint.shape)
    kept = np.sort(np.unique(keys, return_index=True)[1])[: problem.top]
    assignments = np.full((len(kept), len(maximised)), -1)
    assignments[:, maximised] = np.column_stack(states)[kept]
    values = log_joint.ravel()[cells[kept]].tolist()
    return listing(problem, list(map(Explanation, assignments, values)))


def _answer(method: Method, problem: DiscreteProblem, seconds: float, memory: int) -> Estimate:
    return drive(method, problem, Budget(seconds=seconds, memory=memory), SeedSequence(0))


def _valued(states: np.ndarray, problem: DiscreteProblem, seconds: float, memory: int) -> Estimate:
    value = summed_log_value(problem, states, Budget(seconds=seconds, memory=memory))
    return listing(problem, [Explanation(states, value)])


def _by_pgmpy(problem: DiscreteProblem, seconds: float, memory: int) -> Estimate:
    maximised = problem.free[is_maximised(problem)].tolist()
    joint, log_evidence = Queries(problem, seconds, memory).ask(maximised, 1)
    return best_cells(problem, log_of(joint * (joint > MIN_CHANCE)) + log_evidence)


def _require_agreement(problem: DiscreteProblem, theirs: Estimate, ours: Estimate) -> None:
    """Values are compared, and not assignments, as there can be ties."""
    pairs = zip(log_values_of(theirs), [*log_values_of(ours), -inf], strict=False)
    for rank, (one, other) in enumerate(pairs, 1):
        if not abs(one - other) <= AGREEMENT + LOG_ROUNDING * abs(one):
            raise TruthsDisagree(
                f"{problem.name}: pgmpy and exact disagree on the log value of explanation {rank}: "
                f"{one:.15g} against {other:.15g}. One of them is at fault, so nothing was scored. "
                "Please report this, with the model."
            )
