"""What must hold of a single answer, with no statistics: its claims, and its method's traits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from harness.estimate import Estimate, Statistic
from harness.problems.continuous.gaussians import Gaussian
from harness.problems.continuous.posteriors import NormalMean
from harness.problems.discrete.explanations import shortfall
from harness.problems.discrete.factors import owners_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import Kind
from harness.running.method import Guarantee, Method, Trait
from harness.verification.cases import Case
from harness.verification.explanations import invalid_explanation
from harness.verification.inquiry import Evidence

ROUNDING = 1e-5  # six printed digits of a log10, or single precision; as in a study's verdict
CONVERGENCE = 1e-4  # where iterations are commonly stopped
SUM_SLACK = 10 * CONVERGENCE  # a marginal adds up the errors of its entries
NEAR_MODE = 0.01  # in log density: a seventh of a deviation


class Gap(NamedTuple):
    size: float  # in the truth's units, or relative for a log
    text: str


def largest_gap(case: Case, answer: Estimate, statistic: Statistic | None = None) -> Gap | None:
    """Compare all that both give, or one statistic. None if they have nothing in common."""
    quantities, truth, gaps = case.problem.quantities, case.truth, []
    if answer.values is not None and truth.values is not None:
        errors = np.abs(answer.values - truth.values) / (
            1 if truth.scales is None else np.where(truth.scales > 0, truth.scales, 1)
        )
        if statistic is not None:
            errors[quantities.statistic != statistic] = np.nan
        if not np.isnan(errors).all():
            at = int(np.nanargmax(errors))
            gaps.append((errors[at], quantities.describe(at), truth.values[at], answer.values[at]))
    for name in ("log_evidence", "map_log_value") if statistic is None else ():
        seen, true = getattr(answer, name), getattr(truth, name)
        if None not in (seen, true):
            size = np.nan_to_num(abs(seen - true) / max(1, abs(true)), nan=np.inf)
            gaps.append((size, name, true, seen))
    if answer.explanations and (worst := shortfall(answer, truth)):
        rank, seen, true = worst
        gaps.append(
            ((true - seen) / max(1, abs(true)), f"explanation {rank}'s log value", true, seen)
        )
    if not gaps:
        return None
    size, name, true, seen = max(gaps)
    beyond = max(float(size) - 10 * truth.precision, 0)  # published logs have digits in base 10
    return Gap(beyond, f"{name} should be {true:.8g}, but is {seen:.8g}.")


def within(check: str, gap: Gap | None, slack: float) -> Iterator[Evidence]:
    if gap is not None:
        yield Evidence(check, gap.text if gap.size > slack else None)


def invariant_checks(method: Method, case: Case, answer: Estimate) -> Iterator[Evidence]:
    problem, gap = case.problem, largest_gap(case, answer)
    if answer.exact or method.guarantee == Guarantee.EXACT:
        yield from within("exact when it says so", gap, ROUNDING)
    if Trait.EXACT_ON_TREES in method.traits and _is_forest(case):
        yield from within("exact on trees", gap, CONVERGENCE)
    if Trait.EXACT_ON_GAUSSIANS in method.traits and _is_gaussian(case) and answer.reliable:
        means = largest_gap(case, answer, Statistic.MEAN)
        yield from within("exact on Gaussians", means, CONVERGENCE)
    if isinstance(problem, DiscreteProblem):
        yield Evidence("valid answers", _invalidity(problem, answer))
    if problem.kind is Kind.DENSITY and problem.task.is_optimum and case.mixes:
        height = largest_gap(case, Estimate(map_log_value=answer.map_log_value))
        yield from within("finds the only mode", height, NEAR_MODE)
    yield from _bounds(case, answer)
    if lack := _lack(method, case, answer):
        yield Evidence("traits", lack)


def _bounds(case: Case, answer: Estimate) -> Iterator[Evidence]:
    truth = case.truth
    true = truth.map_log_value if case.problem.task.is_optimum else truth.log_evidence
    slack = max(ROUNDING, 10 * truth.precision)
    for check, name, bound, sign in (
        ("bounds", "lower bound", answer.lower_bound, 1),
        ("bounds", "upper bound", answer.upper_bound, -1),
        ("valid answers", "value", answer.map_log_value, 1),
    ):
        if true is not None and bound is not None and sign * bound != -np.inf:
            holds = sign * (true - bound) >= -slack * max(1, abs(true))
            fault = f"The {name} {bound:.8g} is on the wrong side of the exact {true:.8g}."
            yield Evidence(check, None if holds else fault)


def _lack(method: Method, case: Case, answer: Estimate) -> str | None:
    """Name what a trait promises, and the answer does not hold."""
    if answer.exact:
        return None
    has_bound = (answer.lower_bound, answer.upper_bound) != (None, None)
    promised = {Trait.BOUNDS: ("a bound", has_bound)}
    if case.problem.task.is_expectation:
        promised[Trait.DRAWS] = "draws", answer.trace is not None
        if case.truth.log_evidence is not None:
            promised[Trait.WEIGHTS] = "log evidence", answer.log_evidence is not None
    for trait, (what, is_held) in promised.items():
        if trait in method.traits and not is_held:
            return f"It declares the trait `{trait}`, but its answer lacks {what}."
    return None


def _invalidity(problem: DiscreteProblem, answer: Estimate) -> str | None:
    if problem.task.is_optimum:
        return invalid_explanation(problem, answer, ROUNDING)
    if answer.values is None:
        return None
    quantities = problem.quantities
    sums = np.bincount(quantities.variable, np.abs(answer.values))[quantities.variable]
    # An answer may leave out a variable, if it says that it is not whole.
    is_wrong = ~(np.abs(sums - 1) <= SUM_SLACK) & (answer.reliable | ~np.isnan(sums))
    for index in np.flatnonzero(quantities.asked & is_wrong)[:1]:
        variable = quantities.variables[quantities.variable[index]]
        return f"The marginal of {variable} is no distribution."
    return None


def _is_gaussian(case: Case) -> bool:
    return isinstance(getattr(case.problem, "model", None), Gaussian | NormalMean)


def _is_forest(case: Case) -> bool:
    if not isinstance(case.problem, DiscreteProblem):
        return False
    graph = case.problem.graph
    nodes = graph.variable_count + graph.factor_count
    ends = (graph.scope, graph.variable_count + owners_of(graph.first_arc))
    arcs = coo_array((np.ones(len(graph.scope)), ends), shape=(nodes, nodes))
    return len(graph.scope) == nodes - csgraph.connected_components(arcs.tocsr(), directed=False)[0]
